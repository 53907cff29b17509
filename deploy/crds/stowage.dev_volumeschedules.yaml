---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: volumeschedules.stowage.dev
spec:
  group: stowage.dev
  names:
    categories:
    - stowage
    kind: VolumeSchedule
    listKind: VolumeScheduleList
    plural: volumeschedules
    singular: volumeschedule
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.to
      name: To
      type: string
    - jsonPath: .status.volumes
      name: Volumes
      type: integer
    - jsonPath: .status.lastRun
      name: Last run
      type: date
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.problem
      name: Problem
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          VolumeSchedule takes snapshots or backups of its namespace's volumes again and
          again, and deletes the old ones. Deleting it deletes none.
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
            description: VolumeScheduleSpec says which volumes to copy, where to,
              and how many copies to keep.
            properties:
              keep:
                description: Keep counts the hours, days and weeks, in UTC, of which
                  a volume's last copy is kept. A period with no copy does not count.
                properties:
                  daily:
                    format: int32
                    maximum: 1000
                    minimum: 0
                    type: integer
                  hourly:
                    format: int32
                    maximum: 1000
                    minimum: 0
                    type: integer
                  weekly:
                    format: int32
                    maximum: 1000
                    minimum: 0
                    type: integer
                type: object
                x-kubernetes-validations:
                - message: keep at least one hourly, daily or weekly copy
                  rule: has(self.hourly) && self.hourly > 0 || has(self.daily) &&
                    self.daily > 0 || has(self.weekly) && self.weekly > 0
              maxChain:
                description: MaxChain is as in a Backup.
                format: int32
                maximum: 1000
                minimum: 1
                type: integer
              selector:
                description: Selector picks volumes by their labels together with
                  their claims'. By default, it picks all.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              storageClass:
                description: StorageClass leaves out the volumes whose claims have
                  another.
                maxLength: 253
                type: string
              suspend:
                description: Suspend stops both the copying and the deleting.
                type: boolean
              to:
                description: To is as in a Backup. Without it, the schedule takes
                  snapshots.
                maxLength: 500
                pattern: ^s3://
                type: string
            required:
            - keep
            type: object
            x-kubernetes-validations:
            - message: only backups have a maxChain
              rule: has(self.to) || !has(self.maxChain)
          status:
            description: VolumeScheduleStatus describes the last run.
            properties:
              lastRun:
                format: date-time
                type: string
              problem:
                description: Problem is the first thing that went wrong in it, or
                  with a copy of the run before.
                type: string
              volumes:
                description: Volumes is how many it selected.
                format: int32
                type: integer
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: a schedule's name has at most 63 characters
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
