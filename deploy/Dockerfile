# From the project's root: docker build -f deploy/Dockerfile -t mooring:0.1.0 .
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --package mooring

FROM mambaorg/micromamba:2 AS programs
RUN micromamba create --yes --prefix /tmp/programs --override-channels --channel conda-forge \
    go-sops=3.13.1 kubernetes-helm=4.2.0 kustomize=5.8.1

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates libssl3 \
    && rm -rf /var/lib/apt/lists/*
COPY --from=programs /tmp/programs/bin/helm /tmp/programs/bin/kustomize /tmp/programs/bin/sops /usr/local/bin/
COPY --from=build /src/target/release/mooring /usr/local/bin/mooring
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/mooring"]
CMD ["operator"]
