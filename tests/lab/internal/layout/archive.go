package layout

// ArchiveBucket is the lab's archive.
const ArchiveBucket = "lab-archive"

// ArchiveEnv returns the variables that lead a process to the archive, given its way to the lab's S3.
func ArchiveEnv(endpoint string) map[string]string {
	return map[string]string{
		"STOWAGE_ARCHIVE_URL":                   "s3://" + ArchiveBucket,
		"STOWAGE_ARCHIVE_ENDPOINT":              endpoint,
		"STOWAGE_ARCHIVE_REGION":                S3Region,
		"STOWAGE_ARCHIVE_AWS_ACCESS_KEY_ID":     S3Key,
		"STOWAGE_ARCHIVE_AWS_SECRET_ACCESS_KEY": S3Secret,
	}
}
