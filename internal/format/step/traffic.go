package step

import (
	"errors"

	"github.com/treacle-test/treacle/load"
)

// Traffic holds the fields that every load has.
type Traffic struct {
	StatefulSet string       `yaml:"statefulSet" doc:"Sends requests to the pods of this StatefulSet."`
	OwnedBy     *Object      `yaml:"ownedBy" doc:"Sends requests to the pods that this object owns, such as cluster/main."`
	Ordinal     *uint16      `yaml:"ordinal" doc:"Only to this member."`
	Selector    Labels       `yaml:"selector" doc:"Sends requests to the pods with these labels."`
	Service     string       `yaml:"service" doc:"Sends requests to the pods behind this Service."`
	Container   string       `yaml:"container" doc:"Where a command load runs."`
	Secret      string       `yaml:"secret" doc:"A Secret with username and password, or ca.crt, tls.crt and tls.key; NAME/KEY picks one of several passwords."`
	CA          string       `yaml:"ca" doc:"A second Secret, whose ca.crt the server's certificate is checked by; NAME/KEY picks another key."`
	Options     load.Options `yaml:",inline"`
}

// Validate checks where the requests go, and the options.
func (t Traffic) Validate() error {
	return errors.Join(
		exactlyOne("a load", map[string]bool{"statefulSet": t.StatefulSet != "", "ownedBy": t.OwnedBy != nil, "selector": len(t.Selector) > 0, "service": t.Service != ""}),
		when(t.Ordinal != nil && t.StatefulSet == "" && t.OwnedBy == nil, "ordinal: it needs statefulSet or ownedBy"),
		t.Selector.check(),
		t.Options.Validate(),
	)
}

func (t Traffic) String() string {
	if t.Service != "" {
		return "Service " + t.Service
	}
	return Pods{StatefulSet: t.StatefulSet, OwnedBy: t.OwnedBy, Ordinal: t.Ordinal, Selector: t.Selector}.String()
}

func (t Traffic) pods() Pods {
	return Pods{StatefulSet: t.StatefulSet, OwnedBy: t.OwnedBy, Ordinal: t.Ordinal, Selector: t.Selector, Container: t.Container}
}
