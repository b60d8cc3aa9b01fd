FROM python:3.13-slim

ENV PIP_NO_CACHE_DIR=1 PIP_ROOT_USER_ACTION=ignore
WORKDIR /src
COPY requirements.txt .
RUN pip install -r requirements.txt
COPY pyproject.toml README.md ./
COPY service service
RUN pip install --no-deps .

# A new named volume takes its owner from the directory that it covers.
RUN useradd --uid 10001 --no-create-home logitd \
    && install -d -o logitd /data/models /data/state
USER 10001
WORKDIR /data
VOLUME ["/data/models", "/data/state"]

ENV LOGITD_HOST=0.0.0.0 LOGITD_PORT=8000 LOGITD_REGISTRY=/data/models LOGITD_STATE_DIR=/data/state
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=10s CMD ["python", "-c", \
    "import http.client as h, os; c = h.HTTPConnection('127.0.0.1', int(os.environ['LOGITD_PORT'])); c.request('GET', '/readyz'); assert c.getresponse().status == 200"]
CMD ["logitd", "serve"]
