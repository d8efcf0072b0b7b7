ARG BASE=browser

FROM ${BASE} AS build
RUN apt-install nodejs npm
WORKDIR /build
COPY package.json package-lock.json ./
RUN with-host-settings npm ci --ignore-scripts --no-audit --no-fund --logs-max 0 \
 && rm -rf /root/.npm
COPY src src
RUN node_modules/.bin/esbuild src/main.jsx --bundle --splitting --minify --format=esm \
    --jsx=automatic --loader:.css=text --log-level=error --outdir=/opt/site \
 && cp src/index.html /opt/site/ && chmod -R a+rX /opt/site

FROM ${BASE}
COPY --from=build /opt/site /opt/site
