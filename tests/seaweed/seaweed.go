// Package seaweed runs a SeaweedFS on loopback, for tests that need a real S3
// server and no lab.
package seaweed

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

// What every Server has.
const (
	AccessKey = "tester"
	SecretKey = "hush-secret"
	Region    = "us-east-1"
	// PublicBucket holds the object "hello", which anyone may read.
	PublicBucket = "public"
)

const identities = `{"identities": [
	{"name": "tester", "credentials": [{"accessKey": "` + AccessKey + `", "secretKey": "` + SecretKey + `"}],
	 "actions": ["Admin", "Read", "Write", "List"]},
	{"name": "anonymous", "actions": ["Read:` + PublicBucket + `"]}]}`

// Server is a running SeaweedFS.
type Server struct {
	URL   string
	Admin *minio.Client

	dir     string
	process *exec.Cmd
}

// Start returns once the server has stored an object.
func Start() (*Server, error) {
	dir, err := os.MkdirTemp("", "seaweed")
	if err != nil {
		return nil, err
	}
	s := &Server{dir: dir}
	if err = s.launch(); err == nil {
		err = s.await()
	}
	if err != nil {
		s.Stop()
		return nil, fmt.Errorf("start weed, which make puts on the PATH: %w", err)
	}
	return s, nil
}

// Stop ends the server and removes its data.
func (s *Server) Stop() {
	if s.process != nil {
		_ = s.process.Process.Kill()
		_ = s.process.Wait()
	}
	_ = os.RemoveAll(s.dir)
}

// RcloneFlags point rclone's :s3: remote at the server.
func (s *Server) RcloneFlags() []string {
	return []string{"--s3-provider=SeaweedFS", "--s3-endpoint=" + s.URL, "--s3-access-key-id=" + AccessKey, "--s3-secret-access-key=" + SecretKey}
}

func (s *Server) launch() error {
	if err := os.WriteFile(filepath.Join(s.dir, "s3.json"), []byte(identities), 0o600); err != nil {
		return err
	}
	ports, err := freePorts(8)
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(context.Background(), "weed", "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false",
		"-master.volumeSizeLimitMB=1024", "-volume.max=1000", "-volume.minFreeSpace=0", "-master.raftHashicorp",
		"-filer", "-filer.localSocket="+s.dir+"/filer.sock",
		"-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-s3.localSocket="+s.dir+"/s3.sock")
	for i, service := range []string{"s3", "master", "volume", "filer"} {
		cmd.Args = append(cmd.Args, fmt.Sprintf("-%s.port=%d", service, ports[2*i]), fmt.Sprintf("-%s.port.grpc=%d", service, ports[2*i+1]))
	}
	log, err := os.Create(filepath.Join(s.dir, "log"))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd.Dir, cmd.Stderr, cmd.SysProcAttr = s.dir, log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return err
	}
	host := fmt.Sprint("127.0.0.1:", ports[0])
	s.process, s.URL = cmd, "http://"+host
	s.Admin, err = minio.New(host, &minio.Options{Creds: credentials.NewStaticV4(AccessKey, SecretKey, ""), Region: Region})
	return err
}

func (s *Server) await() error {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	for {
		_ = s.Admin.MakeBucket(ctx, PublicBucket, minio.MakeBucketOptions{})
		_, err := s.Admin.PutObject(ctx, PublicBucket, "hello", strings.NewReader("hello"), 5, minio.PutObjectOptions{})
		if err == nil {
			return nil
		}
		if ctx.Err() != nil {
			log, _ := os.ReadFile(filepath.Join(s.dir, "log"))
			return fmt.Errorf("it is not ready: %w\n%s", err, log)
		}
		time.Sleep(100 * time.Millisecond)
	}
}

func freePorts(n int) ([]int, error) {
	var ports []int
	for range n {
		listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer listener.Close()
		ports = append(ports, listener.Addr().(*net.TCPAddr).Port)
	}
	return ports, nil
}
