// Package lab gives tests their way into the lab: a real one-node Kubernetes
// cluster with Temporal, S3 and Stowage, which `make lab-up` starts. The manual
// is docs/lab.md.
package lab

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/stowage-dev/stowage/tests/lab/internal/envfile"
	"github.com/stowage-dev/stowage/tests/lab/internal/layout"
	"github.com/stowage-dev/stowage/tests/lab/internal/sandbox"
)

// ErrDown reports that no lab is running.
var ErrDown = sandbox.ErrDown

// Env is a running lab, as .lab/env describes it. Its loopback addresses work
// on the host and under Command; Pods use the fields that say so.
type Env struct {
	// Path lists the folders that hold stowage, kubectl, temporal and helm.
	Path string
	// Kubeconfig is a cluster administrator's.
	Kubeconfig string
	// Namespace holds Stowage's configuration and its tasks.
	Namespace string

	TemporalAddress string
	TemporalUI      string
	// TemporalCA, TemporalCert and TemporalKey are files, and are set only where Temporal runs on PostgreSQL.
	TemporalCA, TemporalCert, TemporalKey string
	// StowageURL is the TES server.
	StowageURL string

	// Image is busybox, run as root.
	Image string
	// UserImage is busybox run as user 1000, who owns /app and /app/shipped.txt.
	UserImage    string
	StowageImage string

	// Files is a folder that tasks may use by file:// URL, and anyone may write to.
	Files string
	// Volumes is the folder for hostPath PVs.
	Volumes string

	// Bridge is the IP address at which Pods reach the lab's services.
	Bridge             string
	PodTemporalAddress string

	S3URL    string
	PodS3URL string
	S3Key    string
	S3Secret string

	// pid is the lab's init, whose namespaces are the lab's.
	pid int
}

// Attach finds the lab from the working directory or one above it. When the
// lab is not running, the error is ErrDown.
func Attach() (*Env, error) {
	dir, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	env, err := load(dir)
	if err != nil {
		return nil, err
	}
	if env.pid, err = sandbox.PID(); err != nil {
		return nil, err
	}
	return env, nil
}

// load reads the environment file nearest above dir.
func load(dir string) (*Env, error) {
	path := filepath.Join(dir, layout.EnvLink)
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		if parent := filepath.Dir(dir); parent != dir {
			return load(parent)
		}
		return nil, ErrDown
	}
	if err != nil {
		return nil, err
	}
	vars, err := envfile.Parse(string(content))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	env := &Env{}
	for name, field := range env.fields() {
		if *field = vars[name]; *field == "" && !strings.HasPrefix(name, "TEMPORAL_TLS_") {
			return nil, fmt.Errorf("%s does not set %s; restart the lab with `make lab-down lab-up`", path, name)
		}
	}
	return env, nil
}

// Vars returns the variables of .lab/env. PATH holds only the lab's folders.
func (e *Env) Vars() map[string]string {
	vars := layout.ArchiveEnv(e.S3URL)
	vars["AWS_EC2_METADATA_DISABLED"] = "true"
	for name, field := range e.fields() {
		if *field != "" {
			vars[name] = *field
		}
	}
	return vars
}

// Environ returns this process's environment as it would be after sourcing
// .lab/env, for exec.Cmd.Env.
func (e *Env) Environ() []string {
	vars := e.Vars()
	vars["PATH"] = e.searchPath()
	environ := os.Environ()
	for name, value := range vars {
		environ = append(environ, name+"="+value)
	}
	return environ
}

func (e *Env) searchPath() string {
	return e.Path + string(filepath.ListSeparator) + os.Getenv("PATH")
}

func (e *Env) fields() map[string]*string {
	return map[string]*string{
		"PATH":                     &e.Path,
		"KUBECONFIG":               &e.Kubeconfig,
		"NAMESPACE":                &e.Namespace,
		"TEMPORAL_ADDRESS":         &e.TemporalAddress,
		"TEMPORAL_UI":              &e.TemporalUI,
		"STOWAGE_URL":              &e.StowageURL,
		"LAB_IMAGE":                &e.Image,
		"LAB_USER_IMAGE":           &e.UserImage,
		"LAB_STOWAGE_IMAGE":        &e.StowageImage,
		"LAB_FILES":                &e.Files,
		"LAB_VOLUMES":              &e.Volumes,
		"LAB_BRIDGE":               &e.Bridge,
		"LAB_POD_TEMPORAL_ADDRESS": &e.PodTemporalAddress,
		"LAB_S3_URL":               &e.S3URL,
		"LAB_POD_S3_URL":           &e.PodS3URL,
		"LAB_S3_KEY":               &e.S3Key,
		"LAB_S3_SECRET":            &e.S3Secret,

		"TEMPORAL_TLS_SERVER_CA_CERT_PATH": &e.TemporalCA,
		"TEMPORAL_TLS_CLIENT_CERT_PATH":    &e.TemporalCert,
		"TEMPORAL_TLS_CLIENT_KEY_PATH":     &e.TemporalKey,
	}
}
