apiVersion: v2
name: stowage
description: Batch tasks on Kubernetes, with storage that never leaks
type: application
version: 0.1.0
# `make dist` replaces this with the version of the image that it builds.
appVersion: dev
# For the CRDs' checks of addresses, webhooks' matchConditions and the sleep hook.
kubeVersion: ">=1.32.0-0"
keywords: [batch, storage, temporal, ga4gh, tes]
