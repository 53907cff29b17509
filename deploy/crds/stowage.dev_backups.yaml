---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: backups.stowage.dev
spec:
  group: stowage.dev
  names:
    categories:
    - stowage
    kind: Backup
    listKind: BackupList
    plural: backups
    shortNames:
    - zbackup
    singular: backup
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Status
      type: string
    - jsonPath: .status.content.volume
      name: Volume
      type: string
    - jsonPath: .status.url
      name: URL
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Progress
      type: string
    - jsonPath: .status.conditions[?(@.type=="Stalled")].message
      name: Stalled
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          Backup is a copy of a volume in a bucket. The copy needs neither this record
          nor the volume, and by default outlives both.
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
            description: BackupSpec names what to back up, in the same namespace,
              and where to.
            properties:
              claim:
                description: Claim is a PersistentVolumeClaim that is bound to a Volume.
                maxLength: 253
                type: string
                x-kubernetes-validations:
                - message: the source is immutable
                  rule: self == oldSelf
              deletionPolicy:
                description: |-
                  DeletionPolicy says what deleting this record does to a finished backup. The default is Retain.
                  Deleting the record's namespace always retains it.
                enum:
                - Retain
                - Delete
                type: string
              maxChain:
                description: MaxChain is the most backups that a restore of this one
                  may have to read. 1 asks for a full backup. The default is 30.
                format: int32
                maximum: 1000
                minimum: 1
                type: integer
              to:
                description: To is a URL such as s3://bucket/folder, which a BackupStore
                  must allow.
                maxLength: 500
                pattern: ^s3://
                type: string
                x-kubernetes-validations:
                - message: the destination is immutable
                  rule: self == oldSelf
              volume:
                maxLength: 253
                type: string
                x-kubernetes-validations:
                - message: the source is immutable
                  rule: self == oldSelf
            required:
            - to
            type: object
            x-kubernetes-validations:
            - message: name a volume or a claim
              rule: has(self.volume) != has(self.claim)
            - message: the source is immutable
              rule: has(self.volume) == has(oldSelf.volume)
          status:
            description: BackupStatus says where a backup is, and how far it has come.
            properties:
              conditions:
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              content:
                description: Content describes the volume that a snapshot or a clone
                  is made from.
                properties:
                  blank:
                    type: boolean
                  fsType:
                    type: string
                  protocol:
                    description: Protocol is how a volume is served, and so what kind
                      of dataset it is.
                    enum:
                    - nfs
                    - nvme
                    type: string
                  raw:
                    type: boolean
                  size:
                    anyOf:
                    - type: integer
                    - type: string
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                  volume:
                    type: string
                  volumeUID:
                    description: VolumeUID is the volume's dataset ID.
                    type: string
                required:
                - protocol
                - size
                - volume
                - volumeUID
                type: object
              key:
                description: Key is the Secret that holds the backup's copy of its
                  volume's key.
                properties:
                  name:
                    description: name is unique within a namespace to reference a
                      secret resource.
                    type: string
                  namespace:
                    description: namespace defines the space within which the secret
                      name must be unique.
                    type: string
                type: object
                x-kubernetes-map-type: atomic
              parent:
                description: Parent is the URL of the backup to which this one adds.
                  A full backup has none.
                type: string
              placement:
                description: Placement is the volume's pool. It is cleared once the
                  backup has finished, or has failed and been removed.
                properties:
                  networkDomain:
                    description: NetworkDomain is the domain for which the pool was
                      chosen.
                    maxLength: 63
                    pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                    type: string
                  owner:
                    maxLength: 63
                    type: string
                  poolGUID:
                    maxLength: 20
                    type: string
                required:
                - networkDomain
                - owner
                - poolGUID
                type: object
              store:
                description: Store is the BackupStore through which that is reached.
                type: string
              storedBytes:
                description: StoredBytes is what this backup adds to the bucket.
                format: int64
                type: integer
              time:
                description: Time is the moment that the backup shows. It is set once
                  the backup has finished.
                format: date-time
                type: string
              url:
                description: URL is the backup's own folder.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
