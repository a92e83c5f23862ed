#!/bin/sh
# Runs the scripts that the host names on a serial port, and answers with their exit status.
export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/busybox HOME=/root
ip link set lo up
cd /tmp || exit
exec 3<>"$(echo /dev/vport*)"
echo 0 >&3
while read -r job <&3; do
    sh -e "$job.sh" </dev/null >"$job.out" 2>"$job.err" 3>&-
    echo $? >&3
done
