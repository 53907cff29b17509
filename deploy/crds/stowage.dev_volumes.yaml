---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: volumes.stowage.dev
spec:
  group: stowage.dev
  names:
    categories:
    - stowage
    kind: Volume
    listKind: VolumeList
    plural: volumes
    shortNames:
    - zvol
    singular: volume
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Status
      type: string
    - jsonPath: .spec.protocol
      name: Protocol
      type: string
    - jsonPath: .status.capacity
      name: Capacity
      type: string
    - jsonPath: .status.placement.owner
      name: Owner
      type: string
    - jsonPath: .spec.claim.name
      name: Claim
      type: string
    - jsonPath: .status.placement.networkDomain
      name: Domain
      priority: 1
      type: string
    - jsonPath: .status.dataset
      name: Dataset
      priority: 1
      type: string
    - jsonPath: .status.lastBackup.time
      name: Backup
      priority: 1
      type: date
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
          Volume is a ZFS filesystem or zvol, and its export. Deleting the record
          destroys the data, unless it was imported. Deleting its namespace does so
          only under the reclaim policy Delete.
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
            description: VolumeSpec describes a volume. Only its size, compression,
              autoGrow and rollback can change.
            properties:
              autoGrow:
                description: AutoGrow raises the size when the filesystem fills up.
                properties:
                  limit:
                    anyOf:
                    - type: integer
                    - type: string
                    description: Limit is the size past which it does not grow by
                      itself.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be between 1Mi and 1Pi
                      rule: '!quantity(string(self)).isLessThan(quantity(''1Mi''))
                        && !quantity(string(self)).isGreaterThan(quantity(''1Pi''))'
                  thresholdPercent:
                    description: ThresholdPercent is how full the filesystem may be.
                      The default is 80.
                    format: int32
                    maximum: 95
                    minimum: 50
                    type: integer
                required:
                - limit
                type: object
              backup:
                description: Backup is the URL of a backup, of the same namespace,
                  with which the volume starts.
                maxLength: 1024
                pattern: ^s3://
                type: string
              claim:
                description: Claim asks for a PersistentVolume, bound to a claim in
                  this namespace.
                properties:
                  name:
                    maxLength: 253
                    type: string
                  storageClass:
                    maxLength: 253
                    type: string
                  uid:
                    description: |-
                      UID is that of the claim that asked for the volume. Without one, the claim
                      is created with the volume and deleted with it.
                    maxLength: 36
                    type: string
                required:
                - name
                type: object
              compression:
                description: Compression is a ZFS algorithm such as lz4 or zstd-3.
                  The default is the pool's.
                maxLength: 16
                pattern: ^(on|off|lz4|lzjb|zle|gzip(-[1-9])?|zstd(-[1-9]|-1[0-9]|-fast(-([1-9]|[1-9]0|100|500|1000))?)?)$
                type: string
              encrypted:
                description: Encrypted turns on ZFS's encryption, with a key that
                  is kept in a Secret.
                type: boolean
              fsType:
                description: FSType is the filesystem on an nvme volume. The default
                  is ext4.
                enum:
                - ext4
                - xfs
                maxLength: 4
                type: string
              importPath:
                description: |-
                  ImportPath is an existing dataset outside <pool>/csi. Only
                  "stowage volume import" can bring such a record into service.
                maxLength: 255
                pattern: '^[A-Za-z][-A-Za-z0-9_.:]*(/[-A-Za-z0-9_.: ]+)+$'
                type: string
              networkDomains:
                description: NetworkDomains restricts placement to owners that one
                  of them can reach.
                items:
                  description: Domain is a value of the node label topology.stowage.dev/network-domain.
                  maxLength: 63
                  pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                  type: string
                maxItems: 64
                type: array
                x-kubernetes-list-type: atomic
              owner:
                description: Owner restricts placement to one StorageNode. A move
                  overrides it, and Pool.
                maxLength: 63
                type: string
              pool:
                description: Pool restricts placement to pools with this name or GUID.
                maxLength: 255
                type: string
              protocol:
                default: nfs
                description: Protocol is how a volume is served, and so what kind
                  of dataset it is.
                enum:
                - nfs
                - nvme
                type: string
              raw:
                description: Raw gives Pods an nvme volume as a block device.
                type: boolean
              rollback:
                description: Rollback is refused while the volume is in use, and ignored
                  in a new record.
                properties:
                  deleteSnapshots:
                    description: DeleteSnapshots must name every later snapshot of
                      the volume, since none can outlast the rollback.
                    items:
                      maxLength: 253
                      type: string
                    maxItems: 1000
                    type: array
                    x-kubernetes-list-type: set
                  serial:
                    description: |-
                      Serial must be higher than that of any earlier rollback, or this one is ignored. So a
                      manifest that is applied again, or an older one, loses no data.
                    format: int64
                    minimum: 1
                    type: integer
                  snapshot:
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - serial
                - snapshot
                type: object
              root:
                description: Root says who may use an nfs volume's top folder. By
                  default, anyone may.
                properties:
                  gid:
                    format: int32
                    minimum: 0
                    type: integer
                  mode:
                    description: Mode is in octal, such as "2770".
                    maxLength: 4
                    pattern: ^[0-7]{3,4}$
                    type: string
                  uid:
                    format: int32
                    minimum: 0
                    type: integer
                required:
                - mode
                type: object
              size:
                anyOf:
                - type: integer
                - type: string
                description: Size is a filesystem's quota, or the size of a zvol.
                pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be between 1Mi and 1Pi
                  rule: '!quantity(string(self)).isLessThan(quantity(''1Mi'')) &&
                    !quantity(string(self)).isGreaterThan(quantity(''1Pi''))'
                - message: a volume cannot shrink
                  rule: '!quantity(string(self)).isLessThan(quantity(string(oldSelf)))'
              source:
                description: Source makes the volume a clone, on its source's pool.
                properties:
                  snapshot:
                    maxLength: 253
                    type: string
                  volume:
                    maxLength: 253
                    type: string
                type: object
                x-kubernetes-validations:
                - message: name a volume or a snapshot
                  rule: has(self.volume) != has(self.snapshot)
              writeLimit:
                anyOf:
                - type: integer
                - type: string
                description: |-
                  WriteLimit bounds what an nfs clone and its snapshots may add to the blocks
                  that it shares. Only that much counts against its pool. It does not apply
                  to an nvme volume, whose own filesystem could not survive a refused write.
                pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be between 1Mi and 1Pi
                  rule: '!quantity(string(self)).isLessThan(quantity(''1Mi'')) &&
                    !quantity(string(self)).isGreaterThan(quantity(''1Pi''))'
            required:
            - size
            type: object
            x-kubernetes-validations:
            - message: protocol is immutable
              rule: self.protocol == oldSelf.protocol
            - message: fsType is immutable
              rule: has(self.fsType) == has(oldSelf.fsType) && (!has(self.fsType)
                || self.fsType == oldSelf.fsType)
            - message: raw is immutable
              rule: has(self.raw) == has(oldSelf.raw) && (!has(self.raw) || self.raw
                == oldSelf.raw)
            - message: encrypted is immutable
              rule: has(self.encrypted) == has(oldSelf.encrypted) && (!has(self.encrypted)
                || self.encrypted == oldSelf.encrypted)
            - message: root is immutable
              rule: has(self.root) == has(oldSelf.root) && (!has(self.root) || self.root
                == oldSelf.root)
            - message: owner is immutable
              rule: has(self.owner) == has(oldSelf.owner) && (!has(self.owner) ||
                self.owner == oldSelf.owner)
            - message: pool is immutable
              rule: has(self.pool) == has(oldSelf.pool) && (!has(self.pool) || self.pool
                == oldSelf.pool)
            - message: networkDomains is immutable
              rule: has(self.networkDomains) == has(oldSelf.networkDomains) && (!has(self.networkDomains)
                || self.networkDomains == oldSelf.networkDomains)
            - message: source is immutable
              rule: has(self.source) == has(oldSelf.source) && (!has(self.source)
                || self.source == oldSelf.source)
            - message: writeLimit is immutable
              rule: has(self.writeLimit) == has(oldSelf.writeLimit) && (!has(self.writeLimit)
                || quantity(string(self.writeLimit)) == quantity(string(oldSelf.writeLimit)))
            - message: only a clone has a writeLimit
              rule: has(self.source) || !has(self.writeLimit)
            - message: importPath is immutable
              rule: has(self.importPath) == has(oldSelf.importPath) && (!has(self.importPath)
                || self.importPath == oldSelf.importPath)
            - message: backup is immutable
              rule: has(self.backup) == has(oldSelf.backup) && (!has(self.backup)
                || self.backup == oldSelf.backup)
            - message: a volume that is restored from a backup has no source, importPath
                or root
              rule: '!has(self.backup) || !(has(self.source) || has(self.importPath)
                || has(self.root))'
            - message: claim is immutable
              rule: has(self.claim) == has(oldSelf.claim) && (!has(self.claim) ||
                self.claim == oldSelf.claim)
            - message: an imported volume cannot be expanded
              rule: '!has(self.importPath) || quantity(string(self.size)) == quantity(string(oldSelf.size))'
            - message: only an nvme volume has an fsType or is raw
              rule: self.protocol == 'nvme' || !(has(self.fsType) || has(self.raw))
            - message: a raw volume has no fsType
              rule: '!(has(self.fsType) && has(self.raw) && self.raw)'
            - message: only an nfs volume has a root owner and mode
              rule: self.protocol == 'nfs' || !has(self.root)
            - message: an import is taken as it is, with no source, root, compression
                or encryption
              rule: '!has(self.importPath) || !(has(self.source) || has(self.root)
                || has(self.compression) || has(self.encrypted))'
            - message: neither an import nor a raw volume can grow by itself
              rule: '!has(self.autoGrow) || !(has(self.importPath) || has(self.raw)
                && self.raw)'
          status:
            description: VolumeStatus says where a volume is, and how far it has come.
            properties:
              admittedAddresses:
                description: AdmittedAddresses are those of the attachments when the
                  volume was last exported.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              adoptedBy:
                description: AdoptedBy is the UID of this record, if its dataset was
                  made for an earlier one.
                maxLength: 36
                type: string
              attachments:
                description: Attachments lists the nodes that may be using the volume.
                items:
                  description: Attachment is a VolumeAttachment that has been granted.
                  properties:
                    addresses:
                      description: |-
                        Addresses are those from which the node may connect. If they are not
                        known, an nfs volume admits all of its owner's allowed networks.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    name:
                      type: string
                    node:
                      type: string
                  required:
                  - name
                  - node
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              blank:
                description: |-
                  Blank is set on an nvme volume until a node first uses it. Only a blank
                  volume is ever formatted.
                type: boolean
              capacity:
                anyOf:
                - type: integer
                - type: string
                pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                x-kubernetes-int-or-string: true
              compression:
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
              dataset:
                description: Dataset is the full ZFS name. It is set once the volume
                  is exported.
                type: string
              datasetID:
                description: DatasetID is the UID of the record for which the dataset
                  was made. It is set with the placement.
                type: string
              exportPath:
                description: ExportPath is what an NFS client mounts.
                type: string
              fullBytes:
                description: FullBytes is what the filesystem held when a node last
                  found it past the threshold of spec.autoGrow.
                format: int64
                type: integer
              grantedBytes:
                description: |-
                  GrantedBytes is the size for which room has been reserved. The agent
                  follows this and not the spec, which anyone may raise.
                format: int64
                type: integer
              key:
                description: Key is the Secret that holds the encryption key.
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
              lastBackup:
                description: LastBackup is the newest backup that has been made of
                  the volume.
                properties:
                  time:
                    format: date-time
                    type: string
                  url:
                    type: string
                required:
                - time
                - url
                type: object
              move:
                description: Move is set while the volume is being moved.
                properties:
                  closed:
                    description: Closed keeps the volume from being attached, snapshotted,
                      cloned or changed.
                    type: boolean
                  name:
                    type: string
                  uid:
                    description: |-
                      UID is a type that holds unique ID values, including UUIDs.  Because we
                      don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                      intent and helps make sure that UIDs and names do not get conflated.
                    maxLength: 36
                    type: string
                required:
                - name
                - uid
                type: object
              movedBy:
                description: MovedBy is the UID of the VolumeMove that last changed
                  the placement.
                maxLength: 36
                type: string
              networkDomains:
                description: NetworkDomains are those of the nodes that may use the
                  volume, as its PV is to name them.
                items:
                  description: Domain is a value of the node label topology.stowage.dev/network-domain.
                  maxLength: 63
                  pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              nqn:
                description: NQN is what an NVMe client connects to.
                type: string
              origin:
                description: Origin is the source as it was found when the volume
                  was placed.
                properties:
                  snapshot:
                    description: |-
                      UID is a type that holds unique ID values, including UUIDs.  Because we
                      don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                      intent and helps make sure that UIDs and names do not get conflated.
                    type: string
                  volume:
                    description: |-
                      UID is a type that holds unique ID values, including UUIDs.  Because we
                      don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                      intent and helps make sure that UIDs and names do not get conflated.
                    type: string
                required:
                - volume
                type: object
              persistentVolume:
                description: PersistentVolume is set once the one that spec.claim
                  asks for has been made.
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
              restore:
                description: Restore is set once the volume may read the backup in
                  its spec.
                properties:
                  key:
                    description: Key is the Secret from which the key of an encrypted
                      backup is copied.
                    properties:
                      name:
                        description: name is unique within a namespace to reference
                          a secret resource.
                        type: string
                      namespace:
                        description: namespace defines the space within which the
                          secret name must be unique.
                        type: string
                    type: object
                    x-kubernetes-map-type: atomic
                  store:
                    description: Store is the BackupStore through which the backup
                      is read.
                    type: string
                required:
                - store
                type: object
              rollback:
                description: RollbackStatus describes a volume's latest rollback.
                properties:
                  delete:
                    description: |-
                      Delete holds the later snapshots that may be destroyed. Once it has ended,
                      it holds those that were, until their records have been deleted too.
                    items:
                      description: SnapshotID is the name of a Snapshot in the same
                        namespace, and its dataset ID.
                      properties:
                        datasetID:
                          description: |-
                            UID is a type that holds unique ID values, including UUIDs.  Because we
                            don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                            intent and helps make sure that UIDs and names do not get conflated.
                          type: string
                        name:
                          type: string
                      required:
                      - name
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  message:
                    description: Message says why it was refused.
                    type: string
                  request:
                    description: Request is the ID of the workflow that asked for
                      it. It is empty if the spec did.
                    type: string
                  snapshot:
                    description: SnapshotID is the name of a Snapshot in the same
                      namespace, and its dataset ID.
                    properties:
                      datasetID:
                        description: |-
                          UID is a type that holds unique ID values, including UUIDs.  Because we
                          don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                          intent and helps make sure that UIDs and names do not get conflated.
                        type: string
                      name:
                        type: string
                    required:
                    - name
                    type: object
                  state:
                    description: RollbackState says how far a rollback has come.
                    enum:
                    - Running
                    - Done
                    - Refused
                    type: string
                required:
                - snapshot
                - state
                type: object
              rollbackSerial:
                description: RollbackSerial is the highest serial of spec.rollback
                  that has been dealt with.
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
    selectableFields:
    - jsonPath: .status.placement.owner
    - jsonPath: .spec.importPath
    - jsonPath: .status.datasetID
    served: true
    storage: true
    subresources:
      status: {}
