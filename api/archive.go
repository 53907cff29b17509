package api

// Archive is a bucket or a folder that holds what is too large for Temporal's histories, or must outlast them.
type Archive struct {
	// URL is s3://BUCKET/FOLDER or file:///FOLDER. Without it there is no archive.
	URL string
	// Endpoint and Region are those of a bucket. The default is Amazon's.
	Endpoint, Region string
	// PayloadKeysDir holds the keys that encrypt the installation's histories, if any do. They encrypt its records too.
	PayloadKeysDir string
}

// The variables that describe the Archive to a process. Its keys are in
// AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, with EnvArchivePrefix in front.
const (
	EnvArchivePrefix   = "STOWAGE_ARCHIVE_"
	EnvArchiveURL      = EnvArchivePrefix + "URL"
	EnvArchiveEndpoint = EnvArchivePrefix + "ENDPOINT"
	EnvArchiveRegion   = EnvArchivePrefix + "REGION"
	// EnvPayloadKeysDir is shared with the connection to Temporal.
	EnvPayloadKeysDir = "STOWAGE_TEMPORAL_PAYLOAD_KEYS_DIR"
)

// ArchivedInputs stands for the inputs of a large task, which are in the Archive.
type ArchivedInputs struct {
	// Key finds and decrypts them, so it is as secret as they are.
	Key   []byte `json:"key"`
	Count int    `json:"count"`
	// Bytes is the size of their JSON form.
	Bytes int64 `json:"bytes"`
}
