#!/usr/bin/env bash
# Boots one test host inside fresh network, PID, mount and UTS namespaces: host.sh FOLDER NAME ADDRESS KEPT...
# It sees its own home folder, the system and the KEPT folders, and nothing else of this machine.
set -euo pipefail
folder=$1 name=$2 address=$3

read -r _ # The test has moved the network interface in.
hostname "$name"
ip link set lo up
ip address add "$address/24" dev eth0
ip link set eth0 up

mount -t tmpfs tmpfs /run
mkdir /run/sshd /run/host
mount --bind "$folder" /run/host
for kept in "${@:4}"; do
    mkdir -p "/run/kept$kept"
    mount --bind "$kept" "/run/kept$kept"
done
for top in /*; do
    case $top in
    /bin | /dev | /etc | /lib* | /proc | /run | /sbin | /sys | /usr) ;;
    *) [ ! -d "$top" ] || mount -t tmpfs tmpfs "$top" ;;
    esac
done
mount -t tmpfs tmpfs /dev/shm
for kept in "${@:4}"; do
    mkdir -p "$kept"
    mount --bind -o ro "/run/kept$kept" "$kept"
done
chmod 755 /home
mkdir -p /home/lab
mount --bind /run/host/home /home/lab
mount --bind /run/host/passwd /etc/passwd
mount --bind /run/host/hosts /etc/hosts
cd /
exec env -i /usr/sbin/sshd -D -e -f /dev/null -h /run/host/key -o UsePAM=no -o PasswordAuthentication=no
