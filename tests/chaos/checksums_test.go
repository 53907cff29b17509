package chaos

import (
	"context"
	"crypto/md5"
	"encoding/base64"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api/v1alpha1"
)

// dataBytes is how much of each volume a storm writes and checks.
const dataBytes = 256 << 10

// fill overwrites a volume's data with lines that no other volume or version has, and returns their checksum.
func (l *life) fill(ctx context.Context, name string, version int) string {
	line := fmt.Sprintf("%s-%d", name, version)
	l.onData(ctx, name, fmt.Sprintf("yes %s | head -c %d | dd of=$data bs=64K iflag=fullblock conv=fsync,notrunc", line, dataBytes))
	return fmt.Sprintf("%x", md5.Sum([]byte(strings.Repeat(line+"\n", dataBytes/len(line))[:dataBytes])))
}

// verify requires a volume or a snapshot to hold the data with a checksum.
func (l *life) verify(ctx context.Context, name, want string) {
	got, read := l.onData(ctx, name, fmt.Sprintf("head -c %d $data | md5sum | cut -c1-32", dataBytes))
	if read && got != want {
		l.errs = append(l.errs, fmt.Errorf("wrong data: %s has the checksum %s, not %s", name, got, want))
	}
	l.outcomes.add("checksum of a volume or a snapshot")
}

// onData runs a script in which $data is a file of a volume or a snapshot, or its device.
func (l *life) onData(ctx context.Context, name, script string) (output string, done bool) {
	err := persevere(ctx, func(ctx context.Context) error {
		reach, err := l.reach(ctx, name)
		if err != nil {
			return err
		}
		// A power cut leaves a command that was under way unanswered.
		ctx, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		output, err = l.sh(ctx, "%s\n%s", reach, script)
		return err
	})
	if err != nil {
		l.errs = append(l.errs, fmt.Errorf("the data of %s: %w", name, err))
	}
	return output, err == nil
}

// reach returns the commands that set $data.
func (l *life) reach(ctx context.Context, name string) (string, error) {
	volume, err := l.get(ctx, name)
	if apierrors.IsNotFound(err) {
		return l.reachSnapshot(ctx, name)
	} else if err != nil {
		return "", err
	}
	if volume.Spec.Protocol == v1alpha1.NVMe {
		return "data=/dev/zvol/" + volume.Status.Dataset + "; test -b $data; blockdev --flushbufs $data", nil
	}
	return "mountpoint -q " + volume.Status.ExportPath + "; data=" + volume.Status.ExportPath + "/data", nil
}

// reachSnapshot reads a snapshot through a clone of its own, since its volume may be gone. It
// loads the key from the snapshot's own Secret if a power cut has unloaded that.
func (l *life) reachSnapshot(ctx context.Context, name string) (string, error) {
	snapshot, err := l.records.Snapshots(l.Namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	status, script := snapshot.Status, ""
	volume, _, _ := strings.Cut(status.Dataset, "@")
	if status.Key != nil {
		key, err := l.Kube.CoreV1().Secrets(status.Key.Namespace).Get(ctx, status.Key.Name, metav1.GetOptions{})
		if err != nil {
			return "", err
		}
		script = fmt.Sprintf(`[ "$(zfs get -Ho value keystatus %s)" = available ] || echo %s | base64 -d | zfs load-key %[1]s`+"\n",
			volume, base64.StdEncoding.EncodeToString(key.Data[v1alpha1.KeyField]))
	}
	pool, _, _ := strings.Cut(volume, "/")
	clone := pool + "/read-" + string(snapshot.UID)
	script += fmt.Sprintf(`drop() { while zfs list %s >/dev/null 2>&1; do zfs destroy %[1]s || sleep 1; done; }
drop; trap drop EXIT; zfs clone %s %[1]s`+"\n", clone, status.Dataset)
	if status.Content.Protocol == v1alpha1.NVMe {
		return script + "data=/dev/zvol/" + clone + "; until test -b $data; do sleep 0.2; done", nil
	}
	return script + "data=/srv/" + clone + "/data; test -f $data", nil
}
