#!/bin/bash
# usage, as root: dist/install-packages.sh PACKAGE...
# Tests run their own copies of servers, so a service that comes with these packages is neither
# started nor left to start at boot.
set -euo pipefail
export DEBIAN_FRONTEND=noninteractive PATH=$PATH:/usr/sbin:/sbin

services() {
    find /etc/init.d -type f -printf '%f\n' 2>/dev/null | sort || true
}

policy=/usr/sbin/policy-rc.d
if [[ ! -e $policy ]]; then
    trap 'rm -f "$policy"' EXIT
    printf '#!/bin/sh\nexit 101\n' >"$policy"
    chmod 755 "$policy"
fi

before=$(services)
# An unrelated source that is down need not stop the install.
apt-get update || true
apt-get install -y --no-install-recommends --no-remove -o DPkg::Lock::Timeout=600 "$@"
for service in $(comm -13 <(echo "$before") <(services)); do
    update-rc.d "$service" disable || true
done
