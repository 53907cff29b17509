package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"net"
	"net/textproto"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/jlaffaye/ftp"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/runner/cache"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

const (
	// maxDepth ends a walk that a server leads in a circle. It is below the number of links that Linux follows.
	maxDepth = 32
	// ftpSettled is how old a file must be for its time to be a version. That time has whole seconds, and is by the server's clock.
	ftpSettled = time.Minute
)

var errTooDeep = fmt.Errorf("its directories are nested more than %d deep, or one contains itself", maxDepth)

// ftpClient serves ftp:// inputs. Its connections pass the same guard as those of HTTP.
type ftpClient struct {
	dialer  net.Dialer
	silence time.Duration
}

func newFTP(settings protocol.HTTP) *ftpClient {
	silence := cmp.Or(settings.Timeout, defaultSilence)
	return &ftpClient{dialer: newDialer(guard(settings).control, silence), silence: silence}
}

// ftpServer is one user's view of a server.
type ftpServer struct {
	*ftpClient
	host           *host
	user, password string
	// root is the path in the task's URL.
	root string
}

// ftpServer logs in as the URL says, or else as the entry that serves it does, or else anonymously.
func (c *Client) ftpServer(raw string, location tes.Location) ftpServer {
	s := ftpServer{ftpClient: c.ftp, host: c.hosts.named(location.Host), user: "anonymous", password: "anonymous", root: location.Path}
	if address, err := url.Parse(raw); err == nil && address.User != nil {
		s.user = address.User.Username()
		s.password, _ = address.User.Password()
	} else if e, err := c.endpoint(location, protocol.Read); err == nil && e.Identity == protocol.IdentitySecret {
		s.user, s.password = e.Secret(protocol.FTPUser), e.Secret(protocol.FTPPassword)
	}
	return s
}

// call does some work on a connection of its own, and repeats it while it fails in a way that may pass.
func (s ftpServer) call(ctx context.Context, work func(context.Context, *ftp.ServerConn) error) error {
	name := url.URL{Host: s.host.name}
	return s.host.retry(ctx, func(ctx context.Context) error {
		conn, err := ftp.Dial(net.JoinHostPort(name.Hostname(), cmp.Or(name.Port(), "21")), ftp.DialWithDialFunc(func(network, address string) (net.Conn, error) {
			conn, err := s.dialer.DialContext(ctx, network, address)
			if err != nil {
				return nil, err
			}
			context.AfterFunc(ctx, func() { _ = conn.Close() }) // Each try ends its context.
			return idleTimeoutConn{Conn: conn, silence: s.silence}, nil
		}))
		if err == nil {
			err = conn.Login(s.user, s.password)
		}
		if err != nil {
			return err
		}
		return work(ctx, conn)
	})
}

func (s ftpServer) list(ctx context.Context) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		var items []Item
		err := s.call(ctx, func(_ context.Context, conn *ftp.ServerConn) error {
			home, err := conn.CurrentDir()
			if err == nil {
				items, err = s.walk(conn, path.Join(home, s.root), ".", 0)
			}
			return err
		})
		if err != nil {
			yield(Item{}, err)
			return
		}
		for _, item := range items {
			if !yield(item, nil) {
				return
			}
		}
	}
}

// walk asks for bare names, and tries to enter each. The library leaves out the lines of a long listing that it cannot read.
func (s ftpServer) walk(conn *ftp.ServerConn, name, rel string, depth int) ([]Item, error) {
	switch err := conn.ChangeDir(name); {
	case refused(err):
		return []Item{s.item(name, rel)}, nil
	case err != nil:
		return nil, err
	case depth > maxDepth:
		return nil, errTooDeep
	}
	children, err := namesIn(conn)
	if err != nil {
		return nil, err
	}
	items := []Item{{Rel: rel, Dir: true}}
	for _, child := range children {
		below, err := s.walk(conn, path.Join(name, child), path.Join(rel, child), depth+1)
		if err != nil {
			return nil, err
		}
		items = append(items, below...)
	}
	return items, nil
}

// namesIn lists the current directory twice. Some servers hide names that begin with a dot unless they are given -a, and others take that for a name.
func namesIn(conn *ftp.ServerConn) ([]string, error) {
	plain, err := conn.NameList("")
	// Some servers answer an empty directory with an error.
	if reply, ok := errors.AsType[*textproto.Error](err); err != nil && (!ok || !strings.Contains(strings.ToLower(reply.Msg), "no files")) {
		return nil, err
	}
	all, err := conn.NameList("-a")
	if _, isReply := errors.AsType[*textproto.Error](err); err != nil && !isReply {
		return nil, err
	}
	var names []string
	for i, name := range append(plain, all...) {
		if name = path.Base(name); name != "." && name != ".." && name != "/" && (i < len(plain) || strings.HasPrefix(name, ".")) {
			names = append(names, name)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names))), nil
}

func refused(err error) bool {
	reply, ok := errors.AsType[*textproto.Error](err)
	return ok && classifyReply(reply.Code) == final
}

// describe returns a size of -1, or no time, where the server will not tell.
func (s ftpServer) describe(conn *ftp.ServerConn, name string) (file cache.File, err error) {
	file.URL = fmt.Sprintf("ftp://%s@%s%s", s.user, s.host.name, name)
	if file.Size, err = conn.FileSize(name); refused(err) {
		file.Size, err = -1, nil
	}
	if err == nil && conn.IsGetTimeSupported() {
		if file.ModTime, err = conn.GetTime(name); refused(err) {
			err = nil
		}
	}
	if !file.ModTime.IsZero() && time.Since(file.ModTime) > ftpSettled {
		file.Version = file.ModTime.String()
	}
	return file, err
}

func (s ftpServer) item(name, rel string) Item {
	// Only a read shows that the user may read a file.
	look := func(ctx context.Context) (file cache.File, err error) {
		err = s.call(ctx, func(_ context.Context, conn *ftp.ServerConn) error {
			if file, err = s.describe(conn, name); err == nil && file.Size >= cache.MinBytes {
				_, err = conn.RetrFrom(name, uint64(file.Size-1))
			}
			return err
		})
		file.Name = "ftp://" + path.Join(s.host.name, s.root, rel)
		return file, err
	}
	return Item{Rel: rel, lookup: look, Fetch: func(ctx context.Context, dst *os.File) (Attributes, error) {
		d := ftpDownload{ftpServer: s, name: name, dst: dst}
		err := s.call(ctx, d.try)
		return attributesOf(d.file), err
	}}
}

// ftpDownload is what carries over from one try to the next.
type ftpDownload struct {
	ftpServer
	name string
	dst  *os.File
	// have is the number of bytes of file that are in dst.
	file cache.File
	have int64
}

func (d *ftpDownload) try(ctx context.Context, conn *ftp.ServerConn) error {
	file, err := d.describe(conn, d.name)
	if err != nil {
		return err
	}
	resumable := file.Version != "" && file.Size >= 0
	if !resumable || file != d.file {
		d.file, d.have = file, 0
	}
	if err := d.dst.Truncate(d.have); err != nil {
		return err
	}
	body, err := conn.RetrFrom(d.name, uint64(d.have))
	if err != nil {
		return err
	}
	n, err := stream(ctx, io.NewOffsetWriter(d.dst, d.have), body)
	d.have += n
	// The reply that Close reads is the only sign that a file of no stated size is whole.
	if err = cmp.Or(err, body.Close()); err == nil && d.have < file.Size {
		err = fmt.Errorf("got %d of %d bytes: %w", d.have, file.Size, io.ErrUnexpectedEOF)
	}
	if err != nil {
		return brokeOff(err, resumable && n > 0)
	}
	after, err := d.describe(conn, d.name)
	if err == nil && (after.Size != file.Size || !after.ModTime.Equal(file.ModTime)) {
		err = fmt.Errorf("the file changed while it was being read: %w", io.ErrUnexpectedEOF)
	}
	return err
}
