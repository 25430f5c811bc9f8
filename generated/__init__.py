# Generated from openapi.json by `tox -e codegen`. Do not edit.
