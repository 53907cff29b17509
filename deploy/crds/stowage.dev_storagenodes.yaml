---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: storagenodes.stowage.dev
spec:
  group: stowage.dev
  names:
    categories:
    - stowage
    kind: StorageNode
    listKind: StorageNodeList
    plural: storagenodes
    singular: storagenode
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .spec.networkDomain
      name: Domain
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    - jsonPath: .status.conditions[?(@.type=="Drained")].message
      name: Drain
      priority: 1
      type: string
    - jsonPath: .spec.nfs.host
      name: NFS
      priority: 1
      type: string
    - jsonPath: .spec.nvme.host
      name: NVMe
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          StorageNode is a logical owner of ZFS pools. It is not tied to a Node: a host
          may be reinstalled, and the owner returns with its pools.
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
            description: StorageNodeSpec says which pools an owner has, and how clients
              reach them.
            properties:
              authoritativePoolGUIDs:
                description: |-
                  AuthoritativePoolGUIDs are the decimal GUIDs of the only pools that the
                  owner's agent may change.
                items:
                  maxLength: 20
                  pattern: ^[1-9][0-9]*$
                  type: string
                maxItems: 32
                minItems: 1
                type: array
                x-kubernetes-list-type: set
                x-kubernetes-validations:
                - message: the pools of an owner are immutable; give another pool
                    another StorageNode
                  rule: self == oldSelf
              drain:
                description: Drain keeps new volumes away too, and moves each of the
                  owner's to another.
                type: boolean
              moveAddress:
                description: |-
                  MoveAddress is the HOST:PORT at which other owners fetch the volumes that move
                  away. The default is the host of NVMe, or else of NFS, with the port 4430.
                maxLength: 260
                pattern: ^([A-Za-z0-9.-]+|\[[0-9A-Fa-f:.]+\]):[1-9][0-9]{0,4}$
                type: string
              networkDomain:
                description: NetworkDomain is where the owner is. Volumes are placed
                  for it when they may be.
                maxLength: 63
                pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                type: string
              nfs:
                description: NFS serves filesystems. It is used only by an owner with
                  one pool.
                properties:
                  allowedNetworks:
                    description: AllowedNetworks hold the addresses from which nodes
                      may mount, such as 10.0.0.0/16.
                    items:
                      maxLength: 43
                      type: string
                      x-kubernetes-validations:
                      - message: must be a network such as 10.0.0.0/16
                        rule: isCIDR(self)
                    maxItems: 64
                    minItems: 1
                    type: array
                    x-kubernetes-list-type: set
                  host:
                    maxLength: 253
                    pattern: ^[A-Za-z0-9.:-]+$
                    type: string
                  port:
                    default: 2049
                    format: int32
                    maximum: 65535
                    minimum: 1
                    type: integer
                required:
                - allowedNetworks
                - host
                type: object
              nvme:
                description: NVMe serves block volumes.
                properties:
                  host:
                    maxLength: 39
                    type: string
                    x-kubernetes-validations:
                    - message: must be an IP address of the storage host
                      rule: isIP(self)
                  port:
                    default: 4420
                    format: int32
                    maximum: 65535
                    minimum: 1
                    type: integer
                required:
                - host
                type: object
              overcommitRatio:
                anyOf:
                - type: integer
                - type: string
                description: |-
                  OvercommitRatio bounds what a pool promises to volumes and snapshots, as a multiple
                  of its capacity, such as 2 or "1.5". The default is 1.
                pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be above 0 and at most 1000
                  rule: quantity(string(self)).isGreaterThan(quantity('0')) && !quantity(string(self)).isGreaterThan(quantity('1000'))
              poolMountRoot:
                description: PoolMountRoot is the folder at or below which the pool
                  is mounted.
                pattern: ^/
                type: string
              reachableFrom:
                description: |-
                  ReachableFrom lists the domains whose nodes can reach the endpoints. When
                  empty, that is NetworkDomain alone.
                items:
                  description: Domain is a value of the node label topology.stowage.dev/network-domain.
                  maxLength: 63
                  pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                  type: string
                maxItems: 64
                type: array
                x-kubernetes-list-type: set
              unschedulable:
                description: Unschedulable keeps new volumes away. Those already placed
                  are still served.
                type: boolean
            required:
            - authoritativePoolGUIDs
            - networkDomain
            type: object
            x-kubernetes-validations:
            - message: nfs needs poolMountRoot
              rule: '!has(self.nfs) || has(self.poolMountRoot)'
          status:
            description: StorageNodeStatus holds the agent's last observation, and
              what has been reserved since.
            properties:
              addresses:
                description: Addresses are all of the host's. Its NFS server answers
                  at each, so nodes keep their Pods from each.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              bootID:
                description: BootID is that of the agent's kernel. Owners with the
                  same one share a host.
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
              observation:
                description: |-
                  Observation is a marker that rises with each sample that the agent
                  publishes. It stands in for a time, so no two clocks are ever compared.
                format: int64
                type: integer
              pools:
                items:
                  description: Pool is the ledger of one ZFS pool.
                  properties:
                    capacityBytes:
                      description: CapacityBytes is FreeBytes plus what the volumes
                        themselves had written.
                      format: int64
                      type: integer
                    committedBytes:
                      description: CommittedBytes is the most that the observed volumes
                        and their snapshots can come to occupy.
                      format: int64
                      type: integer
                    freeBytes:
                      description: FreeBytes is what could still be written when the
                        pool was observed.
                      format: int64
                      type: integer
                    guid:
                      type: string
                    health:
                      type: string
                    name:
                      description: Name is only a label, which an administrator may
                        change.
                      type: string
                    problem:
                      description: Problem says why the pool cannot be used.
                      type: string
                    reservations:
                      description: Reservations are the promises that those figures
                        do not include yet.
                      items:
                        description: Reservation holds room for a volume to be created
                          at, or to grow to, a size.
                        properties:
                          bytes:
                            description: Bytes is the room that is held.
                            format: int64
                            type: integer
                          receivedBytes:
                            description: ReceivedBytes is the part of Bytes that a
                              restore or a move has already written.
                            format: int64
                            type: integer
                          sizeBytes:
                            description: SizeBytes is the size at which the volume
                              needs the reservation no more.
                            format: int64
                            type: integer
                          volume:
                            description: Volume has the volume's dataset ID as its
                              UID.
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
                        required:
                        - bytes
                        - sizeBytes
                        - volume
                        type: object
                      maxItems: 128
                      type: array
                      x-kubernetes-list-type: atomic
                    zvolBytesPerGi:
                      description: ZvolBytesPerGi is what a full zvol of 1Gi occupies
                        here, with its metadata and any raidz padding.
                      format: int64
                      type: integer
                  required:
                  - guid
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-map-keys:
                - guid
                x-kubernetes-list-type: map
              publicKey:
                description: PublicKey is the Ed25519 key by which other owners know
                  the agent. Each start makes a new one.
                format: byte
                type: string
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: an owner's name has at most 63 characters
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
