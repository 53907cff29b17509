package cli

import (
	"cmp"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/starter"
)

func showWaits(cmd *cobra.Command) starter.OperationOption {
	return starter.WithWaits(func(message string) { say(cmd, "waiting: %s", message) })
}

func volumeCommand() *cobra.Command {
	return namespacedGroup("volume", "Manage ZFS volumes", volumeCreateCommand(), volumeGetCommand(), volumeListCommand(),
		volumeExpandCommand(), volumeCompressCommand(), volumeCloneCommand(), volumeImportCommand(),
		volumeRollbackCommand(), volumeMoveCommand(), volumeRetainedCommand(), volumeAdoptCommand(), volumeDeleteCommand())
}

// volumeFlags describe a volume to be made.
type volumeFlags struct {
	spec      v1alpha1.VolumeSpec
	size      resource.QuantityValue
	growLimit resource.QuantityValue
	growAt    int32
	class     string
	domains   []string
	noClaim   bool
}

func bindVolumeFlags(cmd *cobra.Command) *volumeFlags {
	f, flags := &volumeFlags{}, cmd.Flags()
	flags.StringSliceVar(&f.domains, "domain", nil, "the network `DOMAIN`s whose nodes may use it (default: any)")
	flags.BoolVar(&f.noClaim, "no-claim", false, "make no PV, and no claim of the volume's name")
	return f
}

// bindContent adds the flags of a volume whose dataset is new.
func (f *volumeFlags) bindContent(cmd *cobra.Command, sizeHelp string) *volumeFlags {
	flags := cmd.Flags()
	flags.Var(&f.size, "size", sizeHelp)
	flags.StringVar(&f.class, "class", "", "take the defaults from this `STORAGECLASS`")
	flags.StringVar(&f.spec.Compression, "compression", "", "a ZFS `ALGORITHM` such as lz4 or zstd")
	flags.Var(&f.growLimit, "grow-limit", "let it grow by itself, up to this size")
	flags.Int32Var(&f.growAt, "grow-at", 0, "with --grow-limit, grow when it is this many `PERCENT` full (default 80)")
	return f
}

// bindKind adds the flags of a volume that has no source to take them from.
func (f *volumeFlags) bindKind(cmd *cobra.Command) *volumeFlags {
	flags := cmd.Flags()
	flags.StringVar((*string)(&f.spec.Protocol), "protocol", "", "nfs for a shared filesystem, which is the default, or nvme for a zvol")
	flags.StringVar(&f.spec.FSType, "fs-type", "", "ext4 or xfs, on an nvme volume")
	flags.BoolVar(&f.spec.Raw, "raw", false, "give Pods an nvme volume as a block device")
	flags.StringVar(&f.spec.Owner, "owner", "", "only this `STORAGENODE`")
	return f
}

func (f *volumeFlags) request(ref v1alpha1.Ref) api.VolumeRequest {
	spec := f.spec
	spec.Size = f.size.Quantity
	if !f.growLimit.IsZero() || f.growAt != 0 {
		spec.AutoGrow = &v1alpha1.AutoGrow{ThresholdPercent: f.growAt, Limit: f.growLimit.Quantity}
	}
	for _, domain := range f.domains {
		spec.NetworkDomains = append(spec.NetworkDomains, v1alpha1.Domain(domain))
	}
	if !f.noClaim {
		spec.Claim = &v1alpha1.VolumeClaim{Name: ref.Name, StorageClass: f.class}
	}
	return api.VolumeRequest{Ref: ref, Spec: spec, Class: f.class}
}

func volumeCreateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "create NAME --size SIZE",
		Short:   "Create a volume, and a claim of the same name",
		Example: "  stowage volume create genome --size 200Gi --from s3://references/genome/",
		Args:    takes(cobra.ExactArgs(1)),
	}
	f := bindVolumeFlags(cmd).bindContent(cmd, "such as 10Gi").bindKind(cmd)
	cmd.Flags().StringVar(&f.spec.Pool, "pool", "", "only a pool with this `NAME` or GUID")
	cmd.Flags().BoolVar(&f.spec.Encrypted, "encrypted", false, "encrypt it, with a key that is kept in a Secret")
	from := cmd.Flags().String("from", "", "fill it with the file or directory at this `URL`")
	profile := cmd.Flags().String("profile", "", "the storage `PROFILE` whose stores and credentials --from uses")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if _, err := tes.ParseLocation(*from); *from != "" && err != nil {
			return misuse("--from %v", err)
		}
		return requireSize(f.size)
	}
	return showing(cmd, drawVolume, func(s session, args []string) (*v1alpha1.Volume, error) {
		request := f.request(s.ref(cmd, args[0]))
		request.From, request.Profile = *from, *profile
		return s.CreateVolume(cmd.Context(), request, showWaits(cmd))
	})
}

func requireSize(size resource.QuantityValue) error {
	if size.Sign() <= 0 {
		return misuse("--size is required, such as --size 10Gi")
	}
	return nil
}

func volumeCloneCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "clone SOURCE NAME", Short: "Make a writable copy of a volume, without copying its data"}
	return cloning(cmd, func(name string) v1alpha1.VolumeSource { return v1alpha1.VolumeSource{Volume: name} })
}

func cloning(cmd *cobra.Command, source func(name string) v1alpha1.VolumeSource) *cobra.Command {
	cmd.Args = takes(cobra.ExactArgs(2))
	f := bindVolumeFlags(cmd).bindContent(cmd, "such as 10Gi (default: the source's)")
	return showing(cmd, drawVolume, func(s session, args []string) (*v1alpha1.Volume, error) {
		f.spec.Source = new(source(args[0]))
		return s.CreateVolume(cmd.Context(), f.request(s.ref(cmd, args[1])), showWaits(cmd))
	})
}

func volumeImportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "import DATASET NAME",
		Short:   "Serve an existing dataset or zvol, without changing it",
		Example: "  stowage volume import tank/archive archive",
		Args:    takes(cobra.ExactArgs(2)),
	}
	f := bindVolumeFlags(cmd).bindKind(cmd)
	return showing(cmd, drawVolume, func(s session, args []string) (*v1alpha1.Volume, error) {
		f.spec.ImportPath = args[0]
		return s.ImportVolume(cmd.Context(), f.request(s.ref(cmd, args[1])), showWaits(cmd))
	})
}

func volumeExpandCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "expand NAME --size SIZE", Short: "Make a volume larger", Args: takes(cobra.ExactArgs(1))}
	var size resource.QuantityValue
	cmd.Flags().Var(&size, "size", "the new size, such as 20Gi")
	cmd.PreRunE = func(*cobra.Command, []string) error { return requireSize(size) }
	return showing(cmd, drawVolume, func(s session, args []string) (*v1alpha1.Volume, error) {
		return s.ExpandVolume(cmd.Context(), s.ref(cmd, args[0]), size.Quantity, showWaits(cmd))
	})
}

func volumeCompressCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "compress NAME ALGORITHM", Short: "Change how a volume's new data is compressed", Args: takes(cobra.ExactArgs(2))}
	return showing(cmd, drawVolume, func(s session, args []string) (*v1alpha1.Volume, error) {
		return s.SetVolumeCompression(cmd.Context(), s.ref(cmd, args[0]), args[1], showWaits(cmd))
	})
}

func volumeGetCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "get NAME", Short: "Show a volume", Args: takes(cobra.ExactArgs(1))}
	return showing(cmd, drawVolume, func(s session, args []string) (*v1alpha1.Volume, error) {
		return s.GetVolume(cmd.Context(), s.ref(cmd, args[0]))
	})
}

func volumeListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the volumes of a namespace", Args: takes(cobra.NoArgs)}
	return showing(cmd, drawVolumes, func(s session, _ []string) (v1alpha1.VolumeList, error) {
		volumes, err := s.ListVolumes(cmd.Context(), s.namespaceOf(cmd))
		return v1alpha1.VolumeList{Items: volumes}, err
	})
}

func volumeDeleteCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "delete NAME|DATASET", Short: "Destroy a volume that is not in use, or a retained dataset; an import keeps its data", Args: takes(cobra.ExactArgs(1))}
	return connected(cmd, func(s session, args []string) error {
		if isDataset(args[0]) {
			return s.DeleteRetainedVolume(cmd.Context(), s.namespaceOf(cmd), api.DatasetID(args[0]), showWaits(cmd))
		}
		return s.DeleteVolume(cmd.Context(), s.ref(cmd, args[0]), showWaits(cmd))
	})
}

func drawVolumes(t *Table, volumes v1alpha1.VolumeList) {
	t.Row("NAME", "STATUS", "PROTOCOL", "SIZE", "OWNER", "CLAIM", "STALLED")
	for _, volume := range volumes.Items {
		phase, stall := standing(volume.Status.Conditions)
		claim := cmp.Or(volume.Spec.Claim, &v1alpha1.VolumeClaim{})
		t.Row(volume.Name, phase, string(volume.Spec.Protocol), volume.Spec.Size.String(), placed(volume.Status.Placement).Owner, claim.Name, stall)
	}
}

func drawVolume(t *Table, volume *v1alpha1.Volume) {
	phase, stall := standing(volume.Status.Conditions)
	at := placed(volume.Status.Placement)
	t.field("Name", v1alpha1.RefTo(volume).String())
	t.field("Status", phase)
	t.field("Stalled", stall)
	t.field("Protocol", string(volume.Spec.Protocol))
	t.field("Size", volume.Spec.Size.String())
	if grow := volume.Spec.AutoGrow; grow != nil {
		t.field("Grows", fmt.Sprintf("at %d%%, up to %s", grow.Threshold(), &grow.Limit))
	}
	if last := volume.Status.Rollback; last != nil {
		t.field("Rollback", cmp.Or(last.Message, fmt.Sprintf("to %s: %s", last.Snapshot.Name, last.State)))
	}
	if move := volume.Status.Move; move != nil {
		t.field("Being moved by", "VolumeMove "+move.Name)
	}
	t.field("Compression", volume.Spec.Compression)
	if claim := volume.Spec.Claim; claim != nil {
		t.field("Claim", claim.Name)
	}
	if source := volume.Spec.Source; source != nil {
		t.field("Cloned from", source.Volume)
		t.field("Restored from", source.Snapshot)
	}
	t.field("Restored from", volume.Spec.Backup)
	t.field("Imported from", volume.Spec.ImportPath)
	t.field("Owner", at.Owner)
	t.field("Domain", string(at.NetworkDomain))
	t.field("Dataset", volume.Status.Dataset)
	if key := volume.Status.Key; key != nil {
		t.field("Key", fmt.Sprintf("Secret %s/%s", key.Namespace, key.Name))
	}
	if last := volume.Status.LastBackup; last != nil {
		t.field("Last backup", last.Time.Local().Format(time.DateTime)+", "+last.URL)
	}
	for _, attachment := range volume.Status.Attachments {
		t.field("Attached to", attachment.Node)
	}
	t.field("Created", volume.CreationTimestamp.Local().Format(time.DateTime))
}

// standing returns a record's phase, and what holds it up.
func standing(conditions []metav1.Condition) (phase, stall string) {
	return cmp.Or(condition(conditions, v1alpha1.ConditionReady).Reason, v1alpha1.ReasonCreating), condition(conditions, v1alpha1.ConditionStalled).Message
}

// condition returns an empty condition if there is none of the kind.
func condition(conditions []metav1.Condition, kind string) *metav1.Condition {
	return cmp.Or(meta.FindStatusCondition(conditions, kind), &metav1.Condition{})
}

func placed(at *v1alpha1.Placement) *v1alpha1.Placement { return cmp.Or(at, &v1alpha1.Placement{}) }
