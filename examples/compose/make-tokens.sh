#!/bin/sh
# Gives each service that is named a token, in /NAME/token, unless it has one.
set -eu
umask 077

# The servers may still be electing a leader.
tries=60
until dataplane acl token read -self >/dev/null; do
  tries=$((tries - 1))
  [ "$tries" -gt 0 ] || exit 1
  sleep 1
done

for service; do
  [ ! -s "/$service/token" ] || continue
  made=$(dataplane acl token create -service-identity "$service")
  echo "$made" | awk '/^SecretID/ {print $2}' >"/$service/token"
  chown 5995:5995 "/$service/token"
done
