FROM rust:1.95-bookworm AS build
WORKDIR /src
# All of it: the binary embeds the web page and some of the docs.
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry,sharing=locked \
    --mount=type=cache,target=/src/target,sharing=locked \
    cargo build --release --locked --package planedb-cli && cp target/release/planedb /planedb

FROM debian:bookworm-slim
RUN useradd --uid 10001 --user-group --no-create-home planedb && install -d -o planedb -g planedb /data /cache
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /planedb /usr/local/bin/
# By number, so that an orchestrator can tell that it is not root.
USER 10001:10001
ENV PLANEDB_DATA=/data
# Only a store in a bucket has a cache. Its default is in a home, which this user lacks.
ENV PLANEDB_CACHE=/cache
ENV PLANEDB_LISTEN=0.0.0.0:7460
VOLUME /data
EXPOSE 7460
# On a server with tokens, this needs PLANEDB_TOKEN too. A worker takes no queries, so turn it off there.
HEALTHCHECK --interval=10s --timeout=10s --start-period=30s \
    CMD ["planedb", "query", "SELECT 1", "--server", "http://127.0.0.1:7460"]
ENTRYPOINT ["planedb"]
CMD ["serve"]
