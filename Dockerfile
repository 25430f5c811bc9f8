FROM python:3.14-slim
# For the code interpreter, which also needs the container settings in docs/code-interpreter.md.
RUN apt-get update && apt-get install --yes --no-install-recommends bubblewrap libseccomp2 \
    && rm -r /var/lib/apt/lists/*
COPY . /source
RUN pip install --no-cache-dir --constraint /source/constraints.txt "/source[all]"

# Fetched now, so that a container downloads nothing before it can count tokens.
ENV TIKTOKEN_CACHE_DIR=/opt/tiktoken
RUN python -c "import tiktoken; tiktoken.get_encoding('o200k_base'); tiktoken.get_encoding('cl100k_base')"

RUN useradd --create-home --uid 1000 tollway && install -d -o tollway /data
# A number, by which Kubernetes can tell that it is not root.
USER 1000
ENV TOLLWAY_DATA=/data TOLLWAY_CACHE=/data/cache HF_HOME=/data/huggingface
VOLUME /data
EXPOSE 8400
HEALTHCHECK --start-period=10m CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8400/api/ready')"]
ENTRYPOINT ["tollway"]
CMD ["serve", "--host", "0.0.0.0"]
