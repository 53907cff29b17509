---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: volumesets.stowage.dev
spec:
  group: stowage.dev
  names:
    categories:
    - stowage
    kind: VolumeSet
    listKind: VolumeSetList
    plural: volumesets
    shortNames:
    - vset
    singular: volumeset
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.replicas
      name: Replicas
      type: integer
    - jsonPath: .status.readyReplicas
      name: Ready
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: State
      type: string
    - jsonPath: .status.conditions[?(@.type=="Expanded")].reason
      name: Volumes
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          VolumeSet is a replicated service and the lifecycle of its storage. It
          manages a StatefulSet of the same name, on any StorageClass.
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
            description: VolumeSetSpec is the service that is wanted.
            properties:
              autoscaling:
                description: SetAutoscaling hands the number of replicas to a HorizontalPodAutoscaler.
                properties:
                  enabled:
                    type: boolean
                  maxReplicas:
                    format: int32
                    maximum: 1000
                    minimum: 1
                    type: integer
                  minReplicas:
                    description: MinReplicas is 1 when it is omitted.
                    format: int32
                    minimum: 1
                    type: integer
                  targetCPUUtilization:
                    description: TargetCPUUtilization is a percentage of the Pods'
                      requests, and 80 when it is omitted.
                    format: int32
                    minimum: 1
                    type: integer
                type: object
                x-kubernetes-validations:
                - message: autoscaling needs a maxReplicas that is at least minReplicas
                  rule: '!self.?enabled.orValue(false) || self.?maxReplicas.orValue(0)
                    >= self.?minReplicas.orValue(1)'
              replicas:
                default: 3
                description: |-
                  Replicas is the number of Pods, and 3 when it is 0 or omitted. With
                  autoscaling it is only the number to start from.
                format: int32
                maximum: 1000
                minimum: 0
                type: integer
              storage:
                description: SetStorage is the storage of each replica.
                properties:
                  pvcRetentionPolicy:
                    default: {}
                    description: SetRetentionPolicy says when claims are deleted.
                    properties:
                      whenDeleted:
                        default: Retain
                        description: WhenDeleted applies to all of the set's claims
                          when the set is deleted.
                        enum:
                        - Retain
                        - Delete
                        type: string
                      whenScaled:
                        default: Retain
                        description: WhenScaled applies to the claims beyond the number
                          of replicas.
                        enum:
                        - Retain
                        - Delete
                        type: string
                    type: object
                  storageClass:
                    description: StorageClass is the cluster's default class when
                      it is omitted.
                    maxLength: 253
                    minLength: 1
                    type: string
                  volumes:
                    description: |-
                      Volumes gives each replica one claim for each entry. The names are fixed,
                      so that a volume cannot leave and come back smaller.
                    items:
                      description: SetVolume is one volume of each replica.
                      properties:
                        mountPath:
                          description: |-
                            MountPath is where each container finds the volume, unless the template
                            mounts it in that container itself.
                          maxLength: 1024
                          pattern: ^/.+
                          type: string
                        name:
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        size:
                          allOf:
                          - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          - pattern: ^[0-9]+(\.[0-9]+)?([KMGTPE]i|[mkMGTPE]|[eE][0-9]{1,2})?$
                          anyOf:
                          - type: integer
                          - type: string
                          description: Size can be raised, which expands every claim
                            of the volume.
                          maxLength: 32
                          x-kubernetes-int-or-string: true
                          x-kubernetes-validations:
                          - message: size must be more than zero
                            rule: quantity(string(self)).isGreaterThan(quantity('0'))
                          - message: size cannot decrease, because Kubernetes cannot
                              shrink a volume
                            rule: '!quantity(string(self)).isLessThan(quantity(string(oldSelf)))'
                      required:
                      - mountPath
                      - name
                      - size
                      type: object
                    maxItems: 8
                    minItems: 1
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                    x-kubernetes-validations:
                    - message: volumes cannot be added, removed or renamed, because
                        their claims hold the replicas' data; create a new set
                      rule: self.size() == oldSelf.size() && oldSelf.all(old, self.exists(v,
                        v.name == old.name))
                    - message: each volume needs a mountPath of its own
                      rule: self.all(a, self.exists_one(b, a.mountPath == b.mountPath))
                required:
                - volumes
                type: object
                x-kubernetes-validations:
                - message: storageClass cannot change, because a claim cannot move
                    to another class; create a new set
                  rule: has(self.storageClass) == has(oldSelf.storageClass) && (!has(self.storageClass)
                    || self.storageClass == oldSelf.storageClass)
              suspend:
                description: Suspend stops every Pod and keeps the data. It wins over
                  autoscaling.
                type: boolean
              template:
                description: |-
                  Template is a Pod template. The volumes are added to it. It is kept
                  undecoded, so that one malformed template cannot break every list of sets.
                type: object
                x-kubernetes-preserve-unknown-fields: true
            required:
            - storage
            - template
            type: object
            x-kubernetes-validations:
            - message: 'whenScaled: Delete cannot be combined with autoscaling, because
                every dip in load would destroy a replica''s data; use Retain'
              rule: self.storage.?pvcRetentionPolicy.?whenScaled.orValue('Retain')
                != 'Delete' || !self.?autoscaling.?enabled.orValue(false)
            - message: 'whenScaled: Delete cannot be combined with suspend, because
                scaling to zero would destroy the data to resume from; use Retain'
              rule: self.storage.?pvcRetentionPolicy.?whenScaled.orValue('Retain')
                != 'Delete' || !self.?suspend.orValue(false)
          status:
            description: VolumeSetStatus is where a VolumeSet stands.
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
              observedGeneration:
                format: int64
                type: integer
              readyReplicas:
                format: int32
                type: integer
              replicas:
                description: Replicas is the number of Pods that there should be now.
                format: int32
                type: integer
              runningReplicas:
                description: |-
                  RunningReplicas is the latest size other than zero. An autoscaled set
                  returns to it after a suspension, and when its StatefulSet is replaced.
                format: int32
                type: integer
              volumes:
                items:
                  description: SetVolumeStatus counts the claims of one volume, retained
                    ones included.
                  properties:
                    claims:
                      format: int32
                      type: integer
                    expanded:
                      description: Expanded is the number of claims that have at least
                        Size.
                      format: int32
                      type: integer
                    name:
                      type: string
                    size:
                      anyOf:
                      - type: integer
                      - type: string
                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                      x-kubernetes-int-or-string: true
                  required:
                  - claims
                  - expanded
                  - name
                  - size
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: the name must have at most 52 characters and no dot, because the
            Pods' host names and revision labels are made from it
          rule: self.metadata.name.size() <= 52 && !self.metadata.name.contains('.')
    served: true
    storage: true
    subresources:
      scale:
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
      status: {}
