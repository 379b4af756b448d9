package audit

import "github.com/minion-appliance/minion/internal/text"

type metadata struct {
	SourceRef string `json:"source_ref"`
	Status    string `json:"run_status"`
	Reason    any    `json:"incomplete_reason"` // an unfinished run is not held to a shape
}

func readMetadata(files map[string][]byte) (metadata, error) {
	document, err := parse(files, metadataFile, maxItems)
	if err != nil {
		return metadata{}, err
	}
	return decode[metadata](metadataSchema(), document, place{file: metadataFile})
}

func (m metadata) incompleteReason() string {
	if reason, _ := m.Reason.(string); !blank(reason) {
		return text.Line(reason, maxQuoteBytes)
	}
	return "the run's status is " + m.Status + ", with no reason given"
}
