apiVersion: v2
name: tollway
description: An LLM gateway with a real contract, context fitting and exact prepaid billing.
type: application
version: 0.3.0
appVersion: "0.3.0"
kubeVersion: ">=1.25.0-0"
