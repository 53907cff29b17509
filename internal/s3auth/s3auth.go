// Package s3auth finds the credentials that sign requests to S3.
package s3auth

import (
	"errors"
	"os"
	"strings"

	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

// Keys returns the keys in the variables with a prefix, or nil.
func Keys(prefix string) *credentials.Credentials {
	// A Secret made from a file often ends in a newline, which no key does.
	get := func(key protocol.SecretKey) string { return strings.TrimSpace(os.Getenv(prefix + string(key))) }
	if get(protocol.AccessKeyID) == "" || get(protocol.SecretAccessKey) == "" {
		return nil
	}
	return credentials.NewStaticV4(get(protocol.AccessKeyID), get(protocol.SecretAccessKey), get(protocol.SessionToken))
}

// Pod returns the identity of this process. It never falls back on the node's
// metadata service: that role belongs to the node, and was not given to its Pods.
func Pod() (*credentials.Credentials, error) {
	switch keys := Keys(""); {
	case keys != nil:
		return keys, nil
	case os.Getenv("AWS_WEB_IDENTITY_TOKEN_FILE") != "":
		return credentials.NewIAM(os.Getenv("AWS_ENDPOINT_URL_STS")), nil
	case os.Getenv("AWS_CONTAINER_CREDENTIALS_FULL_URI") != "":
		return credentials.NewIAM(""), nil
	}
	return nil, errors.New("the Pod has no AWS identity")
}
