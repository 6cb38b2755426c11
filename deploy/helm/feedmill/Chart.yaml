apiVersion: v2
name: feedmill
description: A cluster that prepares training data on GPUs
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
