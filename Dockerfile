# Any image with node, npm, sh and sleep will do. The Helm charts' hooks need the last two.
ARG BASE_IMAGE=docker.io/library/node:26-bookworm-slim

FROM ${BASE_IMAGE} AS build
WORKDIR /opt/oncegate
COPY package.json package-lock.json tsconfig.json LICENSE ./
RUN npm ci --include=dev --ignore-scripts --no-audit --no-fund
COPY src src
COPY scripts/image-entry.js scripts/
RUN npm run build -- --declaration false \
 && npm ci --omit=dev --ignore-scripts --no-audit --no-fund \
 && rm -r src tsconfig.json \
 && chmod -R a+rX . \
 && chmod a+x scripts/image-entry.js

FROM ${BASE_IMAGE}
ARG VERSION=0.2.0
ARG REVISION=""
ARG SOURCE=""
LABEL org.opencontainers.image.title="Oncegate" \
      org.opencontainers.image.description="A reverse-proxy sidecar that makes any HTTP API safe to retry" \
      org.opencontainers.image.licenses="MIT" \
      org.opencontainers.image.version="${VERSION}" \
      org.opencontainers.image.revision="${REVISION}" \
      org.opencontainers.image.source="${SOURCE}"
COPY --from=build /opt/oncegate /opt/oncegate
RUN ln -s /opt/oncegate/scripts/image-entry.js /usr/local/bin/oncegate \
 && mkdir -m 770 /var/lib/oncegate \
 && chown 65532:0 /var/lib/oncegate
ENV NODE_ENV=production
# Otherwise glibc keeps the memory of large bodies after they are freed, which adds about 60 MB under a flood.
ENV MALLOC_MMAP_THRESHOLD_=2097152
USER 65532:65532
# The default store, file:.oncegate, lands here. Nothing else is written.
WORKDIR /var/lib/oncegate
VOLUME /var/lib/oncegate
# The entry listens on 0.0.0.0 unless a flag, a variable or the file says otherwise.
EXPOSE 8080 9464
HEALTHCHECK --interval=10s --timeout=5s --start-period=20s CMD ["oncegate", "healthcheck"]
ENTRYPOINT ["oncegate"]
CMD ["serve"]
