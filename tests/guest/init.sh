#!/busybox sh
# shellcheck shell=dash
# The guest's first process: mounts the roots and the host's directory, then starts the real init.
set -e
/busybox mkdir -p /bin /share
/busybox --install -s /bin
mount -t devtmpfs dev /dev
for module in /*.ko; do
    insmod "$module"
done
mount -t 9p -o trans=virtio,msize=512000 share /share

prepare() {
    mkdir -p "$2"
    until [ -e "$1" ]; do sleep 0.1; done
    mount -t ext4 "$1" "$2"
    mkdir -p "$2/share" "$2/opt/busybox"
    mount --bind /share "$2/share"
    mount -t devtmpfs dev "$2/dev"
    mount -t proc proc "$2/proc"
    mount -t sysfs sys "$2/sys"
    mount -t cgroup2 cgroup "$2/sys/fs/cgroup"
    chroot "$2" /bin/busybox --install -s /opt/busybox
}

prepare /dev/vda /root
if [ -n "${second_root:-}" ]; then
    prepare /dev/vdb "/root/$second_root"
fi
cp -a /share/overlay/. /root
exec switch_root /root "${real_init:?}"
