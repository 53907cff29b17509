package csi

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/apimachinery/pkg/util/wait"
	registration "k8s.io/kubelet/pkg/apis/pluginregistration/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/volume/export"
)

// Serve answers kubelet until ctx ends, and then returns nil. It fails if
// kubelet rejects the plugin. Mounts and connections outlive it.
func (p *Plugin) Serve(ctx context.Context) error {
	defer p.registered.Store(false)
	endpoint := filepath.Join(p.dir(), "csi.sock")
	rejected := make(chan error, 1)

	server := grpc.NewServer(grpc.UnaryInterceptor(p.logFailure))
	spec.RegisterIdentityServer(server, p)
	spec.RegisterNodeServer(server, p)
	registration.RegisterRegistrationServer(server, &registrar{plugin: p, endpoint: endpoint, rejected: rejected})
	defer server.Stop()

	group, ctx := errgroup.WithContext(ctx)
	// kubelet calls as soon as it sees a socket in its registry, so that one is last.
	for _, socket := range []string{endpoint, filepath.Join(p.options.KubeletDir, "plugins_registry", api.Driver+"-reg.sock")} {
		listener, err := listen(ctx, socket)
		if err != nil {
			return err
		}
		group.Go(func() error {
			if err := server.Serve(listener); !errors.Is(err, grpc.ErrServerStopped) {
				return err
			}
			return nil
		})
	}
	// An earlier release may have made connections. The change waits for any that is down.
	go func() {
		if err := limitRequests(export.NQNPrefix); err != nil {
			p.options.Logger.WarnContext(ctx, "large writes to block volumes may fail", "error", err)
		}
	}()
	go wait.UntilWithContext(ctx, p.dropRevoked, revocationPoll)
	group.Go(func() error {
		defer server.Stop()
		select {
		case err := <-rejected:
			return err
		case <-ctx.Done():
			return nil
		}
	})
	return group.Wait()
}

// Ready reports whether kubelet has accepted the plugin.
func (p *Plugin) Ready() bool { return p.registered.Load() }

// listen replaces any socket that a killed plugin left behind.
func listen(ctx context.Context, socket string) (net.Listener, error) {
	if err := os.MkdirAll(filepath.Dir(socket), 0o750); err != nil {
		return nil, err
	}
	if err := remove(socket); err != nil {
		return nil, err
	}
	return new(net.ListenConfig).Listen(ctx, "unix", socket)
}

// remove deletes a file or an empty folder, if there is one.
func remove(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// logFailure leaves requests out of the log, since they can carry secrets.
func (p *Plugin) logFailure(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	response, err := handle(ctx, request)
	if err == nil {
		return response, nil
	}
	p.options.Logger.WarnContext(ctx, "a CSI call failed", "method", info.FullMethod, "error", err)
	if _, coded := status.FromError(err); !coded {
		err = status.Error(codes.Internal, err.Error())
	}
	return nil, err
}

// registrar does the work of the node-driver-registrar sidecar.
type registrar struct {
	registration.UnimplementedRegistrationServer
	plugin   *Plugin
	endpoint string
	rejected chan<- error
}

func (r *registrar) GetInfo(context.Context, *registration.InfoRequest) (*registration.PluginInfo, error) {
	return &registration.PluginInfo{
		Type: registration.CSIPlugin, Name: api.Driver, Endpoint: r.endpoint, SupportedVersions: []string{"1.0.0"},
	}, nil
}

func (r *registrar) NotifyRegistrationStatus(
	_ context.Context, outcome *registration.RegistrationStatus,
) (*registration.RegistrationStatusResponse, error) {
	r.plugin.registered.Store(outcome.GetPluginRegistered())
	if !outcome.GetPluginRegistered() {
		select {
		case r.rejected <- fmt.Errorf("kubelet rejected the node plugin: %s", outcome.GetError()):
		default:
		}
	}
	return &registration.RegistrationStatusResponse{}, nil
}
