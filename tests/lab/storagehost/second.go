package storagehost

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/tests/lab/internal/layout"
	"github.com/stowage-dev/stowage/tests/lab/internal/process"
)

// The client is a second machine, so that volumes can cross a network.
const (
	// ClientNode is its name in the cluster. It has the same network domain as Node.
	ClientNode = layout.ClientNode
	// ClientTaint keeps away every Pod that does not ask for it.
	ClientTaint = "lab.stowage.dev/emulated"
)

// AddClient boots the client from the storage host's root disk, and waits until
// its node plugin is ready. It replaces one that a killed test has left.
func (h *Host) AddClient(ctx context.Context) (*Host, error) {
	client := &Host{machine: ClientNode, lab: h.lab, core: h.core}
	if err := client.Remove(ctx); err != nil {
		return nil, err
	}
	if err := client.build(ctx); err != nil {
		return nil, err
	}
	err := client.waitReady(ctx)
	for _, image := range []string{layout.BusyboxImage, layout.StowageImage} {
		if err == nil {
			_, err = client.LoadImage(ctx, image)
		}
	}
	if err == nil {
		err = client.Start(ctx, NodePlugin)
	}
	if err != nil {
		return nil, errors.Join(err, client.Remove(context.WithoutCancel(ctx)))
	}
	return client, nil
}

// Remove ends the client, and deletes its Node and its disk.
func (h *Host) Remove(ctx context.Context) error {
	if h.machine != ClientNode {
		return errors.New("only the client can be removed")
	}
	// QEMU may quit before it replies.
	stopped := process.Probe(func(ctx context.Context) error {
		if errors.Is(h.monitor(ctx, "quit"), ErrAbsent) {
			return nil
		}
		return errors.New("the client is still running")
	})
	failures := []error{stopped.Wait(ctx)}
	if err := h.core.Nodes().Delete(ctx, ClientNode, metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
		failures = append(failures, err)
	}
	failures = append(failures, h.core.Pods(layout.Namespace).DeleteCollection(ctx, *metav1.NewDeleteOptions(0), h.podsOf(NodePlugin)))
	files, _ := filepath.Glob(h.machine.File("*")) // Only a malformed pattern fails.
	for _, file := range files {
		failures = append(failures, os.Remove(file))
	}
	return errors.Join(failures...)
}

// CutOff drops all that the machine sends or is sent, which includes the lab's own requests.
func (h *Host) CutOff(ctx context.Context) error {
	return h.inLab(ctx, "ip", "link", "set", h.tap(), "nomaster")
}

// Reconnect ends CutOff.
func (h *Host) Reconnect(ctx context.Context) error { return h.connect(ctx) }
