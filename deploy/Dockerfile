# From the project's root: docker build -f deploy/Dockerfile -t mooring:0.1.0 .
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --package mooring

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates libssl3 \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /src/target/release/mooring /usr/local/bin/mooring
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/mooring"]
CMD ["operator"]
