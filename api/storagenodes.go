package api

// WorkflowListStorageNodes returns every StorageNode, without the reservations on its pools.
const WorkflowListStorageNodes = "ListStorageNodes"
