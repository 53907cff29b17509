---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: snapshots.stowage.dev
spec:
  group: stowage.dev
  names:
    categories:
    - stowage
    kind: Snapshot
    listKind: SnapshotList
    plural: snapshots
    shortNames:
    - zsnap
    singular: snapshot
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Status
      type: string
    - jsonPath: .status.content.volume
      name: Volume
      type: string
    - jsonPath: .status.content.size
      name: Size
      type: string
    - jsonPath: .status.placement.owner
      name: Owner
      type: string
    - jsonPath: .status.dataset
      name: Dataset
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Stalled")].message
      name: Stalled
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          Snapshot is a volume as it was at one moment. It outlives its volume, and its
          clones outlive it.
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
            description: SnapshotSpec names what to take a snapshot of, in the same
              namespace.
            properties:
              claim:
                description: Claim is a PersistentVolumeClaim that is bound to a Volume.
                maxLength: 253
                type: string
              volume:
                maxLength: 253
                type: string
            type: object
            x-kubernetes-validations:
            - message: a snapshot is immutable
              rule: self == oldSelf
            - message: name a volume or a claim
              rule: has(self.volume) != has(self.claim)
          status:
            description: SnapshotStatus holds all that a restore needs once the volume
              is gone.
            properties:
              adoptedBy:
                description: AdoptedBy is the UID of this record, if its dataset was
                  made for an earlier one.
                maxLength: 36
                type: string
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
              dataset:
                description: Dataset is the full ZFS name. It is set once the snapshot
                  has been taken.
                type: string
              datasetID:
                description: DatasetID is the UID of the record for which the ZFS
                  snapshot was taken. It is set with the placement.
                type: string
              key:
                description: Key is the Secret that holds the snapshot's copy of its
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
              movedBy:
                description: MovedBy is the UID of the VolumeMove that last changed
                  the placement.
                maxLength: 36
                type: string
              placement:
                description: Placement is the pool that holds a volume or a snapshot.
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
              referencedBytes:
                description: ReferencedBytes is the data that the snapshot holds,
                  shared or not.
                format: int64
                type: integer
            type: object
            x-kubernetes-validations:
            - message: a placement is immutable, except to a move
              rule: '!has(oldSelf.placement) || !has(self.placement) || self.placement
                == oldSelf.placement || has(self.adoptedBy) != has(oldSelf.adoptedBy)
                || has(self.adoptedBy) && self.adoptedBy != oldSelf.adoptedBy || has(self.movedBy)
                && (!has(oldSelf.movedBy) || self.movedBy != oldSelf.movedBy)'
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
