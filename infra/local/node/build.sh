#!/usr/bin/env bash
# Makes the guest's two disks in .stack/node: its root, and a store that holds the images.
# They are unpacked here, by the guest's own containerd, since that would take ten times as long in the guest.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
cd "$here/../../.."
version=$(sed -n 's/^VERSION = "\(.*\)"/\1/p' services/cellsight/version.py)
tools=$PWD/.stack/tools
node=$PWD/.stack/node

docker/build.sh
for target in guest pause triton; do
  buildah build --quiet --isolation chroot --layers --build-arg BASE="${BASE:-localhost/cellsight-base:12}" \
    --build-context triton-packages="$tools/triton/lib/python3.11/site-packages" \
    --build-context local="$here/.." --target "$target" --tag "localhost/cellsight-$target:latest" "$here"
done

rm -rf "$node"
mkdir -p "$node"
cd "$node"
container=$(buildah from --pull-never localhost/cellsight-guest:latest)
cp --archive "$(buildah mount "$container")" root
buildah rm "$container" >/dev/null
mkfs.ext4 -q -d root root.img 40G

# A socket's path is short, so it can't lie in the checkout.
state=$(mktemp -d)
cat > containerd.toml <<END
version = 2
root = "$node/store"
state = "$state"
grpc.address = "$state/socket"
disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]
END
unshare --mount --net root/usr/bin/containerd --config containerd.toml --log-level error &
containerd=$!
trap 'kill "$containerd"; wait "$containerd" || true; rm -rf "$state" store image.tar' EXIT
for image in "localhost/cellsight-runtime:$version" localhost/cellsight-{pause,triton}:latest; do
  buildah push --quiet "$image" "docker-archive:image.tar:$image"
  unshare --mount root/usr/bin/ctr --address "$state/socket" --namespace k8s.io images import image.tar
  rm image.tar
done
mkfs.ext4 -q -d store images.img 20G
