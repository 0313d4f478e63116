# Builds Ultari's packages on a host that is not Debian:
#
#     podman build --output type=local,dest=build/dist .      (or docker)
#
# BASE is any image of Debian 12 or later. MIRROR and SECURITY_MIRROR replace its apt sources.
ARG BASE=debian:12-slim
FROM ${BASE} AS build
ARG MIRROR=
ARG SECURITY_MIRROR=
# Blank for all, else x86_64 or aarch64.
ARG ARCHITECTURES=
# The commit's time makes the archives the same as a checkout's: $(git log -1 --format=%ct)
ARG SOURCE_DATE_EPOCH=
ARG ULTARI_BUILD_CACHE=
ARG JOBS=

RUN if [ -n "$MIRROR" ]; then \
        . /etc/os-release && rm -f /etc/apt/sources.list.d/* && \
        printf 'deb %s %s main\n' "$MIRROR" "$VERSION_CODENAME" \
            "${SECURITY_MIRROR:-${MIRROR%/}-security}" "$VERSION_CODENAME-security" \
            >/etc/apt/sources.list; \
    fi
COPY . /ultari
RUN DEBIAN_MIRROR=$MIRROR DEBIAN_SECURITY_MIRROR=$SECURITY_MIRROR /ultari/build.sh dist $ARCHITECTURES

FROM scratch
COPY --from=build /ultari/build/dist/ /
