# From the repository's root: docker build -f deploy/Dockerfile -t outhook .
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --bin outhook

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 outhook \
    && useradd --uid 10001 --gid 10001 --no-create-home --shell /usr/sbin/nologin outhook \
    && install -d -o outhook -g outhook -m 0700 /var/lib/outhook
COPY --from=build /src/target/release/outhook /usr/local/bin/outhook

USER 10001:10001
ENV OUTHOOK_LISTEN=0.0.0.0:8470 \
    OUTHOOK_DATA_DIR=/var/lib/outhook
VOLUME /var/lib/outhook
EXPOSE 8470
ENTRYPOINT ["outhook"]
CMD ["serve"]
