# From the top of the repository:
#   docker build -f deploy/Dockerfile --target coordinator -t perfsect-coordinator:0.2.0 .
#   docker build -f deploy/Dockerfile --target worker -t perfsect-worker:0.2.0 .

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY Cargo.toml Cargo.lock ./
COPY crates crates
COPY proto proto
RUN cargo build --release --locked -p perfsect

FROM debian:bookworm-slim AS coordinator
# Recipes fetch their branches and post their results.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -m 700 -o 10001 -g 10001 /var/lib/perfsect
COPY --from=build /source/target/release/perfsect /usr/local/bin/
USER 10001:10001
VOLUME /var/lib/perfsect
EXPOSE 7443
ENTRYPOINT ["perfsect"]

# Installed compilers do not travel, so this must hold those that investigations name.
FROM debian:bookworm-slim AS worker
ARG PACKAGES="g++ g++-11 clang-19 lld-19 make cmake ninja-build git valgrind"
RUN apt-get update \
    && apt-get install --yes --no-install-recommends $PACKAGES \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --no-create-home perfsect-task
COPY --from=build /source/target/release/perfsect /usr/local/bin/
# It starts as root, so that tasks can be a user who cannot read its token.
ENTRYPOINT ["perfsect", "worker", "--state", "/var/cache/perfsect", "--task-user", "perfsect-task"]
