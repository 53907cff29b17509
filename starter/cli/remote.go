package cli

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"iter"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/config"
	"github.com/stowage-dev/stowage/starter"
)

// Credentials have no flags, since other users can read a command line.
const (
	envServer   = "STOWAGE_SERVER"
	envToken    = "STOWAGE_TOKEN"
	envUser     = "STOWAGE_USER"
	envPassword = "STOWAGE_PASSWORD"
)

// taskClient is a starter.Client or a starter.Remote.
type taskClient interface {
	Submit(context.Context, tes.Task, ...starter.SubmitOption) (api.TaskID, error)
	Rerun(context.Context, api.TaskID, ...starter.SubmitOption) (api.TaskID, error)
	Describe(context.Context, api.TaskID) (starter.Summary, error)
	Get(context.Context, api.TaskID) (starter.Record, error)
	All(context.Context, starter.Filter) iter.Seq2[starter.Summary, error]
	Wait(context.Context, api.TaskID) (starter.Record, error)
	WaitReleased(context.Context, api.TaskID) (starter.Record, error)
	Watch(context.Context, api.TaskID) iter.Seq2[api.Status, error]
	Logs(ctx context.Context, id api.TaskID, stdout, stderr io.Writer, options ...starter.LogsOption) error
	Cancel(context.Context, api.TaskID) error
	GetKept(context.Context, api.TaskID) (api.KeptWorkspace, error)
	ListKept(context.Context) ([]api.KeptWorkspace, error)
	Release(context.Context, api.TaskID) error
	RunReport(ctx context.Context, run, owner string) (starter.RunReport, error)
}

// taskSession is a task command's connection, to Temporal or to the TES server.
type taskSession struct {
	taskClient
	// temporal is zero with the server.
	temporal config.Temporal
}

// withTasks completes a command that works through the TES server if one is named, and otherwise through Temporal.
func withTasks(cmd *cobra.Command, work func(s taskSession, args []string) error) *cobra.Command {
	server := cmd.Flags().String("server", "", "work through the TES server at this `URL`, and not through Temporal (default $"+envServer+")")
	direct := connected(cmd, func(s session, args []string) error { return work(taskSession{s.Client, s.temporal}, args) }).RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		address := cmp.Or(*server, os.Getenv(envServer))
		if address == "" {
			return direct(cmd, args)
		}
		if parsed, err := url.Parse(address); err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Host == "" || parsed.User != nil {
			return misuse("--server and %s take an http:// or https:// URL with no user; credentials go in %s, or in %s and %s", envServer, envToken, envUser, envPassword)
		}
		if source := Source(cmd); source.File != "" || len(source.Set) > 0 {
			return misuse("--config and --set have no effect through the TES server")
		}
		return work(taskSession{taskClient: starter.NewRemote(address, authorization())}, args)
	}
	return cmd
}

func authorization() string {
	if token := strings.TrimSpace(os.Getenv(envToken)); token != "" {
		return "Bearer " + token
	}
	if user := os.Getenv(envUser); user != "" {
		return "Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+os.Getenv(envPassword)))
	}
	return ""
}

// link returns a task's page in Temporal's web UI, or "" if that is not known.
func (s taskSession) link(id api.TaskID) string {
	if s.temporal.UIURL == "" {
		return ""
	}
	return fmt.Sprintf("%s/namespaces/%s/workflows/%s", s.temporal.UIURL, url.PathEscape(s.temporal.Namespace), id)
}
