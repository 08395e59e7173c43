# Build from the repository root: docker build -f deploy/Dockerfile -t harrier .
FROM rust:1.100-bookworm AS build
WORKDIR /src
COPY . .
RUN CARGO_PROFILE_RELEASE_STRIP=true cargo build --release --locked --features postgres-tls --bin harrier

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates libssl3 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --home-dir /var/lib/harrier --shell /usr/sbin/nologin harrier \
    && install -d -o harrier -g harrier -m 700 /var/lib/harrier
COPY --from=build /src/target/release/harrier /usr/local/bin/
USER 10001
ENV HARRIER_LISTEN=0.0.0.0:8080 HARRIER_DATA_DIR=/var/lib/harrier
VOLUME /var/lib/harrier
EXPOSE 8080
HEALTHCHECK --interval=15s --timeout=10s --start-period=1m CMD ["harrier", "health"]
ENTRYPOINT ["harrier"]
CMD ["serve"]
