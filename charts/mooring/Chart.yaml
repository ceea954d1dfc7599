apiVersion: v2
name: mooring
description: Holds a cluster to what Git says, and reports drift at once, field by field
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
keywords: [gitops, drift]
