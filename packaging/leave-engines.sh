# shellcheck shell=sh
# podman's files are jobhook's own. The daemons' are the site's, and a change to them takes a restart.
if grep -qs '"/usr/bin/jobhook"' /etc/containers/jobhook/hooks.d/jobhook-prestart.json; then
    jobhook uninstall podman || true
fi
if grep -qs ' /usr/bin/jobhook #' /etc/slurm/plugstack.conf; then
    jobhook uninstall slurm || true
fi
for file in /etc/containerd/config.toml /etc/docker/daemon.json /etc/crio/crio.conf.d/zz-jobhook.conf \
    /etc/systemd/system/docker.service.d/jobhook.conf; do
    if grep -qs '["=]/usr/bin/jobhook-runtime"' "$file"; then
        echo "jobhook: $file still names /usr/bin/jobhook-runtime, so that engine will start no container." >&2
        echo "jobhook: Edit it, or install this package again and run 'jobhook uninstall ENGINE'." >&2
    fi
done
