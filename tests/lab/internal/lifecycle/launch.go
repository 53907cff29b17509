package lifecycle

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/stowage-dev/stowage/tests/lab"
	"github.com/stowage-dev/stowage/tests/lab/internal/envfile"
	"github.com/stowage-dev/stowage/tests/lab/internal/layout"
	"github.com/stowage-dev/stowage/tests/lab/internal/sandbox"
	"github.com/stowage-dev/stowage/tests/lab/internal/supervisor"
)

// The hidden subcommands through which the lab's program runs itself: first as
// the sandbox's init, which then runs it as the supervisor.
const (
	InitCommand      = "init"
	SuperviseCommand = "supervise"
)

const systemPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

var supervisorLog = layout.Log("supervisor")

// launch starts a new sandbox, without waiting for anything in it.
func (c Checkout) launch(ctx context.Context, postgres bool) error {
	tools, err := toolsDir()
	if err != nil {
		return err
	}
	searchPath := tools + ":" + systemPath
	if absent := missing(requiredPrograms, searchPath); len(absent) > 0 {
		return fmt.Errorf("the lab lacks %s; run `make setup`", strings.Join(absent, ", "))
	}
	if err := sandbox.Remove(ctx); err != nil {
		return err
	}
	if err := makeFolders(); err != nil {
		return err
	}
	if postgres {
		if err := c.copyTemporalFiles(ctx); err != nil {
			return err
		}
	}

	ports, sockets, err := supervisor.OpenSockets(ctx, layout.ControlSocket, layout.UsualPorts())
	if err != nil {
		return err
	}
	for _, socket := range sockets {
		defer socket.Close()
	}
	if err := os.WriteFile(layout.EnvFile, []byte(envfile.Format(environment(ports, tools).Vars())), 0o644); err != nil {
		return err
	}
	log, err := os.Create(supervisorLog)
	if err != nil {
		return err
	}
	defer log.Close()

	cmd := self(InitCommand, sockets)
	cmd.Stdout, cmd.Stderr = log, log
	// Nothing of the user's gets in: no proxy, no cloud credentials, no dotfiles.
	cmd.Env = []string{"PATH=" + searchPath, "HOME=" + layout.Data, "AWS_EC2_METADATA_DISABLED=true"}
	// The tests set this, to spend memory in place of processor time.
	cmd.Env = append(cmd.Env, "GOGC="+os.Getenv("GOGC"))
	return sandbox.Start(cmd)
}

// Init is the body of InitCommand.
func Init(ctx context.Context) error {
	cmd := self(SuperviseCommand, supervisor.InheritedFiles())
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return sandbox.Init(ctx, cmd)
}

// Supervise is the body of SuperviseCommand.
func Supervise(ctx context.Context) error {
	sockets, err := supervisor.SocketsFrom(supervisor.InheritedFiles())
	if err != nil {
		return err
	}
	return supervisor.Run(ctx, sockets)
}

// self prepares this very program to run again, even if its file has gone.
func self(command string, sockets []*os.File) *exec.Cmd {
	return &exec.Cmd{Path: "/proc/self/exe", Args: []string{"lab", command}, ExtraFiles: sockets}
}

func makeFolders() error {
	for dir, mode := range map[string]os.FileMode{
		layout.Root:        0o755,
		layout.Bin:         0o755,
		layout.Config:      0o700,
		layout.Data:        0o700,
		layout.S3Data:      0o700,
		layout.Logs:        0o755,
		layout.Files:       0o777,
		layout.Volumes:     0o755,
		layout.Provisioned: 0o755,
		layout.Cache:       0o777,
		layout.Mounts:      0o755,
	} {
		if err := os.MkdirAll(dir, mode); err != nil {
			return err
		}
		// The umask, or a child made first, may have given it another mode.
		if err := os.Chmod(dir, mode); err != nil {
			return err
		}
	}
	return nil
}

func (c Checkout) copyTemporalFiles(ctx context.Context) error {
	if err := os.CopyFS(layout.TemporalFiles, os.DirFS(filepath.Join(string(c), "deploy", "temporal"))); err != nil {
		return err
	}
	names := fmt.Sprintf("IP:%s,IP:%s", layout.LoopbackIP, layout.BridgeIP)
	if output, err := exec.CommandContext(ctx, layout.TemporalFiles+"/certificates.sh", layout.TemporalCerts, names).CombinedOutput(); err != nil {
		return fmt.Errorf("make Temporal's certificates: %w\n%s", err, output)
	}
	return nil
}

func environment(ports layout.Ports, tools string) *lab.Env {
	env := &lab.Env{
		Path:               layout.Bin + string(filepath.ListSeparator) + tools,
		Kubeconfig:         layout.Kubeconfig,
		Namespace:          layout.Namespace,
		TemporalAddress:    layout.Loopback(ports.Temporal),
		TemporalUI:         "http://" + layout.Loopback(ports.TemporalUI),
		StowageURL:         "http://" + layout.Loopback(ports.TES),
		Image:              layout.BusyboxImage,
		UserImage:          layout.UserImage,
		StowageImage:       layout.StowageImage,
		Files:              layout.Files,
		Volumes:            layout.Volumes,
		Bridge:             layout.BridgeIP,
		PodTemporalAddress: layout.Bridge(ports.Temporal),
		S3URL:              "http://" + layout.Loopback(ports.S3),
		PodS3URL:           "http://" + layout.Bridge(ports.S3),
		S3Key:              layout.S3Key,
		S3Secret:           layout.S3Secret,
	}
	if layout.OnPostgres() {
		env.TemporalCA, env.TemporalCert, env.TemporalKey = layout.TemporalCerts+"/ca.crt", layout.TemporalCerts+"/admin.crt", layout.TemporalCerts+"/admin.key"
	}
	return env
}
