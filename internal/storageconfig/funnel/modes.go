package funnel

import (
	"cmp"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	workspaceName      = "workspace"
	defaultSharedClaim = "funnel-pvc"
	taskVariable       = "{{.TaskId}}"
	taskSize           = "{{.DiskGb}}Gi"
)

// storage returns the Kubernetes.Storage that does what the old keys did.
func (m *migration) storage() (*yaml.Node, error) {
	if !child(m.kubernetes, "Storage").Blank() {
		return nil, cannotMigrate("Storage", "is already set; remove either it or the retired keys (%s)", strings.Join(modeKeys, ", "))
	}
	storage := mapping()
	put(storage, scalar(workspaceName), "WorkspaceVolume")
	var err error
	switch m.mode {
	case "shared":
		m.sharedClaim(storage)
	case "pvc":
		err = m.provisionedClaim(storage)
	case "full":
		err = m.boundPair(storage)
	default:
		err = cannotMigrate("PVCMode", "%.100q must be full, pvc or shared", m.mode)
	}
	for _, key := range []string{"WorkerTemplate", "ExecutorTemplate"} {
		if template := m.text(key); strings.Contains(template, "persistentVolumeClaim") {
			m.note("Kubernetes.%s names a claim; Stowage adds the workspace itself, so remove it unless it is inside {{if .NeedsPVC}}", key)
		}
	}
	return storage, err
}

// dropped notes the keys that had no effect in this mode.
func (m *migration) dropped(keys ...string) {
	for _, key := range keys {
		if m.text(key) != "" {
			m.note("Kubernetes.%s was removed, since the mode %s does not use it", key, m.mode)
		}
	}
}

func (m *migration) sharedClaim(storage *yaml.Node) {
	claim := cmp.Or(m.text("SharedPVCName"), defaultSharedClaim)
	volume := mapping()
	put(volume, scalar(workspaceName), "name")
	put(volume, scalar(claim), "persistentVolumeClaim", "claimName")
	put(storage, sequence(volume), "volumes")
	m.note("PVCMode shared became the existing claim %q, which must be in the Jobs' namespace", claim)
	m.dropped("StorageClassName", "S3FilesFilesystemId", "PVTemplate", "PVCTemplate")
}

func (m *migration) provisionedClaim(storage *yaml.Node) error {
	class := m.text("StorageClassName")
	if class == "" {
		return cannotMigrate("StorageClassName", "is required when PVCMode is pvc; name the StorageClass that makes the claims")
	}
	m.note("PVCMode pvc became a claim template for the StorageClass %q", class)
	claim, err := m.claim()
	if err != nil {
		return err
	}
	if textAt(claim, "spec", "volumeName") != "" {
		return cannotMigrate("PVCTemplate", "binds to a PV by spec.volumeName, but PVCMode pvc makes no PV; remove that line, or use PVCMode full")
	}
	if own := textAt(claim, "spec", "storageClassName"); own != "" && own != class {
		return cannotMigrate("PVCTemplate", "names the StorageClass %q, but StorageClassName is %q; make them agree", own, class)
	}
	put(claim, scalar(class), "spec", "storageClassName")
	put(storage, sequence(claim), "volumeClaimTemplates")
	m.dropped("SharedPVCName", "S3FilesFilesystemId", "PVTemplate")
	return nil
}

func (m *migration) boundPair(storage *yaml.Node) error {
	m.note("PVCMode full became a PV template and a claim template")
	claim, err := m.claim()
	if err != nil {
		return err
	}
	volume, err := m.volume(claim)
	if err != nil {
		return err
	}
	name := textAt(volume, "metadata", "name")
	if !strings.Contains(name, taskVariable) {
		return cannotMigrate("PVTemplate", "must give each task its own PV, with %s in metadata.name", taskVariable)
	}
	if bound := textAt(claim, "spec", "volumeName"); bound != "" && bound != name {
		return cannotMigrate("PVCTemplate", "binds to the PV %q, but PVTemplate makes %q; make them agree", bound, name)
	}
	if m.text("PVCTemplate") == "" {
		put(claim, lookup(volume, "spec", "accessModes"), "spec", "accessModes")
		put(claim, lookup(volume, "spec", "capacity", "storage"), "spec", "resources", "requests", "storage")
	}
	if lookup(claim, "spec", "storageClassName") == nil {
		// A claim that names no class is given the default one, and would never bind.
		put(claim, scalar(textAt(volume, "spec", "storageClassName")), "spec", "storageClassName")
	}
	request := lookup(claim, "spec", "resources", "requests", "storage")
	if request != nil && strings.Contains(request.Value, "{{") && textAt(volume, "spec", "capacity", "storage") != request.Value {
		put(volume, request, "spec", "capacity", "storage")
		m.note("the PV's capacity now follows its claim's request, since a claim cannot bind to a smaller PV")
	}
	put(claim, scalar(name), "spec", "volumeName")
	remove(lookup(volume, "spec"), "claimRef")
	put(storage, sequence(claim), "volumeClaimTemplates")
	put(storage, sequence(volume), "persistentVolumeTemplates")
	m.dropped("SharedPVCName", "StorageClassName")
	return nil
}

// claim returns the file's own claim under its static name, or a plain one.
func (m *migration) claim() (*yaml.Node, error) {
	claim := mapping()
	if m.text("PVCTemplate") == "" {
		put(claim, scalar(workspaceName), "metadata", "name")
		put(claim, sequence(scalar("ReadWriteMany")), "spec", "accessModes")
		put(claim, scalar(taskSize), "spec", "resources", "requests", "storage")
		return claim, nil
	}
	claim, err := m.convert("PVCTemplate")
	if err != nil {
		return nil, err
	}
	put(claim, scalar(workspaceName), "metadata", "name")
	if textAt(claim, "metadata", "namespace") == "{{.Namespace}}" {
		remove(lookup(claim, "metadata"), "namespace")
	}
	m.note("a task's claim is now named <taskID>-%s", workspaceName)
	return claim, nil
}

// volume returns the file's own PV, or one for its S3 storage that fits the claim.
func (m *migration) volume(claim *yaml.Node) (*yaml.Node, error) {
	if m.text("PVTemplate") != "" {
		if !strings.Contains(m.text("PVTemplate"), "S3FilesFilesystemId") && m.text("S3FilesFilesystemId") != "" {
			m.note("Kubernetes.S3FilesFilesystemId was removed, since PVTemplate does not use it")
		}
		return m.convert("PVTemplate")
	}
	volume := mapping()
	put(volume, scalar("v1"), "apiVersion")
	put(volume, scalar("PersistentVolume"), "kind")
	put(volume, scalar(cmp.Or(textAt(claim, "spec", "volumeName"), workspaceName+"-"+taskVariable)), "metadata", "name")
	put(volume, scalar(textAt(claim, "spec", "storageClassName")), "spec", "storageClassName")
	put(volume, lookup(claim, "spec", "resources", "requests", "storage"), "spec", "capacity", "storage")
	put(volume, lookup(claim, "spec", "accessModes"), "spec", "accessModes")
	put(volume, scalar("Retain"), "spec", "persistentVolumeReclaimPolicy")
	switch filesystem := m.text("S3FilesFilesystemId"); {
	case filesystem != "":
		put(volume, scalar("efs.csi.aws.com"), "spec", "csi", "driver")
		put(volume, scalar("s3files:"+filesystem), "spec", "csi", "volumeHandle")
	case child(m.s3, "Bucket").Text != "":
		put(volume, m.mountpointOptions(), "spec", "mountOptions")
		put(volume, scalar("s3.csi.aws.com"), "spec", "csi", "driver")
		put(volume, scalar(workspaceName+"-"+taskVariable), "spec", "csi", "volumeHandle")
		put(volume, scalar("{{.Bucket}}"), "spec", "csi", "volumeAttributes", "bucketName")
	default:
		return nil, cannotMigrate("PVCMode", "full needs a source for its PV; "+
			"add the PVTemplate that Funnel ran with, or S3FilesFilesystemId, or a GenericS3 entry with a Bucket")
	}
	m.note("there was no PVTemplate, so the PV uses the driver %s; check it against your deployment", textAt(volume, "spec", "csi", "driver"))
	return volume, nil
}

func (m *migration) mountpointOptions() *yaml.Node {
	options := sequence(scalar("allow-delete"), scalar("allow-overwrite"), scalar("file-mode=0755"))
	if child(m.s3, "Region").Text != "" {
		options.Content = append(options.Content, scalar("region={{.Region}}"))
	}
	if child(m.s3, "KmsKeyID").Text != "" {
		options.Content = append(options.Content, scalar("sse=aws:kms"), scalar("sse-kms-key-id={{.KmsKeyID}}"))
	}
	return options
}
