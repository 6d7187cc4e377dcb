#!/bin/sh
# The key is moved last, so a run that was cut short is done again.
set -eu

[ ! -e /key/cluster.key ] || exit 0
made=$(mktemp -d)
server init --out "$made" >/dev/null
chown 5995:5995 "$made"/*
mv "$made/join.token" /join
mv "$made/admin.token" /admin
mv "$made/cluster.key" /key
