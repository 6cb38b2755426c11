# From the repository's root:
#   docker build -f deploy/Dockerfile -t feedmill .                           every role
#   docker build -f deploy/Dockerfile -t feedmill-trainer --target trainer .  with Python, for the example Job
# Both bases must be the same Debian release. A mirror or a private certificate authority belongs in them.
ARG BASE_IMAGE=debian:trixie-slim
ARG RUST_IMAGE=rust:1-slim-trixie

# All but the program. The tests add one that is already built to this stage and the next.
FROM ${BASE_IMAGE} AS runtime
# Mesa has the Vulkan drivers for AMD, Intel and the CPU. NVIDIA's is mounted by its container runtime, and
# needs libegl1 and libxext6. Mesa's OpenGL and its other drivers are left out.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates libegl1 libvulkan1 libxext6 mesa-vulkan-drivers \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt/* /usr/share/glvnd/egl_vendor.d/50_mesa.json \
        /usr/lib/*/libgallium* /usr/lib/*/libEGL_mesa* /usr/lib/*/gbm \
    && find /usr/lib/*/libvulkan_*.so /usr/share/vulkan/icd.d -type f \
        ! -name '*radeon*' ! -name '*lvp*' ! -name '*intel.so' ! -name 'intel_icd*' -delete \
    && useradd --uid 10001 --user-group --home-dir /var/lib/feedmill feedmill \
    && install -d -o feedmill -g feedmill /var/lib/feedmill /var/cache/feedmill
COPY examples/*.json /usr/share/feedmill/examples/
COPY deploy/samples /usr/share/feedmill/samples
ENV NVIDIA_DRIVER_CAPABILITIES=graphics,compute,utility \
    XDG_CACHE_HOME=/var/cache/feedmill
WORKDIR /usr/share/feedmill
USER 10001:10001
ENTRYPOINT ["feedmill"]

FROM runtime AS python-runtime
USER root
RUN apt-get update \
    && apt-get install -y --no-install-recommends python3 python3-numpy \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt/*
COPY python/feedmill /usr/lib/python3/dist-packages/feedmill
COPY examples/train_numpy.py examples/
USER 10001:10001
ENTRYPOINT ["python3"]

FROM ${RUST_IMAGE} AS build
RUN apt-get update && apt-get install -y --no-install-recommends cmake make nasm
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package feedmill --package feedmill-python \
    && mv target/release/feedmill target/release/libfeedmill_python.so / \
    && rm -rf target

FROM python-runtime AS trainer
COPY --from=build /feedmill /usr/local/bin/
COPY --from=build /libfeedmill_python.so /usr/lib/python3/dist-packages/feedmill/_native.abi3.so

FROM runtime AS feedmill
COPY --from=build /feedmill /usr/local/bin/
