---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: volumemoves.stowage.dev
spec:
  group: stowage.dev
  names:
    categories:
    - stowage
    kind: VolumeMove
    listKind: VolumeMoveList
    plural: volumemoves
    shortNames:
    - zmove
    singular: volumemove
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.volume
      name: Volume
      type: string
    - jsonPath: .status.source.owner
      name: From
      type: string
    - jsonPath: .status.target.owner
      name: To
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Done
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
          VolumeMove takes a volume, with its snapshots, to another pool, once. To delete
          it is to cancel it, unless the volume has already been switched over.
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
            description: VolumeMoveSpec names a volume of the same namespace, and
              where it is to be.
            properties:
              awayFrom:
                description: AwayFrom is a StorageNode to leave, for any other.
                maxLength: 63
                minLength: 1
                type: string
              owner:
                description: Owner is the StorageNode to move to, whichever one the
                  volume was created for.
                maxLength: 63
                minLength: 1
                type: string
              pool:
                description: Pool is the name or the GUID of one of that owner's pools.
                  The default is the one with the most room.
                maxLength: 255
                type: string
              volume:
                maxLength: 253
                minLength: 1
                type: string
            required:
            - volume
            type: object
            x-kubernetes-validations:
            - message: a move is immutable
              rule: self == oldSelf
            - message: set one of owner and awayFrom
              rule: has(self.owner) != has(self.awayFrom)
            - message: a pool needs its owner
              rule: has(self.owner) || !has(self.pool)
          status:
            description: VolumeMoveStatus says how far a move has come. Its condition
              Ready is true once it is done.
            properties:
              checked:
                description: Checked is set once the copy has been found to match
                  the closed volume.
                type: boolean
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
              copiedAt:
                format: date-time
                type: string
              passes:
                description: Passes counts how often the copy has caught up with the
                  volume, and CopiedAt is when it last did.
                format: int32
                type: integer
              source:
                description: Source and Target are where the volume was, and where
                  room has been reserved for it.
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
              target:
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
              volume:
                description: Volume has the volume's dataset ID as its UID. It is
                  set with Source.
                properties:
                  name:
                    type: string
                  namespace:
                    type: string
                  uid:
                    description: |-
                      UID is a type that holds unique ID values, including UUIDs.  Because we
                      don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                      intent and helps make sure that UIDs and names do not get conflated.
                    type: string
                required:
                - name
                - namespace
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
