---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: backupstores.stowage.dev
spec:
  group: stowage.dev
  names:
    categories:
    - stowage
    kind: BackupStore
    listKind: BackupStoreList
    plural: backupstores
    singular: backupstore
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.endpoint
      name: Endpoint
      type: string
    - jsonPath: .spec.bucket
      name: Bucket
      type: string
    - jsonPath: .spec.prefix
      name: Prefix
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: BackupStore lets backups use an S3 service. Stowage reaches no
          other address for them.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: BackupStoreSpec says how to reach a service, and who may
              use which part of it.
            properties:
              bucket:
                description: Bucket is the only one that may be used. By default,
                  any may.
                maxLength: 63
                minLength: 3
                type: string
              credentialsSecret:
                description: |-
                  CredentialsSecret names a Secret in the namespace of the encryption keys,
                  with the entries AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
                maxLength: 253
                minLength: 1
                type: string
              endpoint:
                description: Endpoint is the service's URL, with no path. The default
                  is Amazon's.
                pattern: ^https?://[^/@?#\s]+/?$
                type: string
              namespaces:
                description: Namespaces are those whose volumes may use the store.
                  By default, all may.
                items:
                  type: string
                minItems: 1
                type: array
                x-kubernetes-list-type: set
              prefix:
                description: Prefix is the only folder of the bucket that may be used,
                  with no slash at either end.
                pattern: ^[^/]+(/[^/]+)*$
                type: string
              region:
                description: Region is the bucket's. If it is empty, the service is
                  asked.
                type: string
            required:
            - credentialsSecret
            type: object
            x-kubernetes-validations:
            - message: a prefix needs a bucket
              rule: has(self.bucket) || !has(self.prefix)
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
