package apply

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/strict"
)

// csiFSType is how the classes of other CSI drivers spell fsType.
const csiFSType = "csi.storage.k8s.io/fstype"

var classParameters = []string{"protocol", "fsType", csiFSType, "compression", "encrypted", "owner", "pool", "uid", "gid", "mode", "growLimit", "growAt"}

// withClass fills what spec leaves empty. The record's own rules check the values.
func withClass(spec v1alpha1.VolumeSpec, class *storagev1.StorageClass) (v1alpha1.VolumeSpec, error) {
	what, given := "StorageClass "+class.Name, class.Parameters
	if class.Provisioner != api.Driver {
		return spec, api.Permanentf("%s has the provisioner %s, not %s", what, class.Provisioner, api.Driver)
	}
	if err := checkParameters(what, given, classParameters); err != nil {
		return spec, err
	}
	spec.Protocol = cmp.Or(spec.Protocol, v1alpha1.Protocol(given["protocol"]), v1alpha1.NFS)
	spec.Compression = cmp.Or(spec.Compression, given["compression"])
	spec.Owner, spec.Pool = cmp.Or(spec.Owner, given["owner"]), cmp.Or(spec.Pool, given["pool"])
	if !spec.Raw {
		spec.FSType = cmp.Or(spec.FSType, given["fsType"], given[csiFSType])
	}
	if len(spec.NetworkDomains) == 0 {
		spec.NetworkDomains = allowedDomains(class)
	}

	encrypted, err := strconv.ParseBool(cmp.Or(given["encrypted"], "false"))
	if err != nil {
		return spec, api.Permanentf("%s: encrypted must be true or false, not %q", what, given["encrypted"])
	}
	spec.Encrypted = spec.Encrypted || encrypted
	if spec.Root == nil && given["uid"]+given["gid"]+given["mode"] != "" {
		uid, uidErr := strconv.ParseInt(cmp.Or(given["uid"], "0"), 10, 32)
		gid, gidErr := strconv.ParseInt(cmp.Or(given["gid"], "0"), 10, 32)
		if uidErr != nil || gidErr != nil {
			return spec, api.Permanentf("%s: uid and gid must be numbers, not %q and %q", what, given["uid"], given["gid"])
		}
		spec.Root = &v1alpha1.RootAccess{UID: int32(uid), GID: int32(gid), Mode: cmp.Or(given["mode"], "0770")}
	}
	if spec.AutoGrow == nil && !spec.Raw {
		spec.AutoGrow, err = autoGrowOf(class)
	}
	return spec, err
}

func autoGrowOf(class *storagev1.StorageClass) (*v1alpha1.AutoGrow, error) {
	limit, at := class.Parameters["growLimit"], class.Parameters["growAt"]
	if limit == "" && at == "" {
		return nil, nil
	}
	size, sizeErr := resource.ParseQuantity(limit)
	percent, percentErr := strconv.ParseInt(cmp.Or(at, "0"), 10, 32)
	switch {
	case sizeErr != nil:
		return nil, api.Permanentf("StorageClass %s: growLimit must be a size such as 100Gi, not %q", class.Name, limit)
	case percentErr != nil:
		return nil, api.Permanentf("StorageClass %s: growAt must be a number of percent such as 80, not %q", class.Name, at)
	case !ptr.Deref(class.AllowVolumeExpansion, false):
		return nil, api.Permanentf("StorageClass %s has a growLimit, and so needs allowVolumeExpansion: true", class.Name)
	}
	return &v1alpha1.AutoGrow{ThresholdPercent: int32(percent), Limit: size}, nil
}

func allowedDomains(class *storagev1.StorageClass) (domains []v1alpha1.Domain) {
	for _, term := range class.AllowedTopologies {
		for _, requirement := range term.MatchLabelExpressions {
			if requirement.Key != api.LabelNetworkDomain {
				continue
			}
			for _, value := range requirement.Values {
				domains = append(domains, v1alpha1.Domain(value))
			}
		}
	}
	return domains
}

// compressionOf returns the one attribute that can change.
func compressionOf(class *storagev1.VolumeAttributesClass) (string, error) {
	what := "VolumeAttributesClass " + class.Name
	if class.DriverName != api.Driver {
		return "", api.Permanentf("%s has the driver %s, not %s", what, class.DriverName, api.Driver)
	}
	return class.Parameters["compression"], checkParameters(what, class.Parameters, []string{"compression"})
}

func checkParameters(what string, given map[string]string, known []string) error {
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if !slices.Contains(known, name) {
			return api.Permanentf("%s has the unknown parameter %q%s", what, name, strict.Suggest(name, known))
		}
	}
	return nil
}
