# The same image as `./dev package` makes, for those who build with Docker.
FROM rust:1.96-bookworm AS build
RUN rustup target add wasm32-unknown-unknown
WORKDIR /src
COPY . .
RUN cargo build --release --locked --package nodeseal \
    && strip target/release/nodeseal \
    && deploy/image-root target/release/nodeseal /etc/ssl/certs/ca-certificates.crt /image \
    && deploy/notices >/image/usr/share/licenses/nodeseal/NOTICES

FROM scratch
COPY --from=build /image /
USER 65532:65532
ENTRYPOINT ["/usr/bin/nodeseal"]
