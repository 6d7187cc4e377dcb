apiVersion: v2
name: legation
description: Service discovery and a service mesh that speaks Consul's API
type: application
version: 0.1.0
appVersion: "0.1.0"
# The webhook's match conditions need 1.30, and native sidecars 1.29.
kubeVersion: ">=1.30.0-0"
