package memsite

import (
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
)

// kinds are those that the server has, by resource. All are of the core group.
var kinds = map[string]struct {
	name       string
	namespaced bool
}{
	"namespaces":             {"Namespace", false},
	"nodes":                  {"Node", false},
	"persistentvolumes":      {"PersistentVolume", false},
	"configmaps":             {"ConfigMap", true},
	"events":                 {"Event", true},
	"persistentvolumeclaims": {"PersistentVolumeClaim", true},
	"pods":                   {"Pod", true},
	"secrets":                {"Secret", true},
	"serviceaccounts":        {"ServiceAccount", true},
}

// apiServer speaks enough of Kubernetes' API for a fixture. It refuses what it does not know, except that it
// ignores field selectors, and takes a strategic or an applied patch for a plain merge.
type apiServer struct{ store }

func newAPIServer() *apiServer {
	s := &apiServer{store{objects: map[address]object{}, changed: make(chan struct{})}}
	_, _ = s.create(address{resource: "nodes"}, named(nodeName)) // the store is empty
	return s
}

func (s *apiServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	if query := r.URL.Query(); query.Has("watch") && !query.Has("sendInitialEvents") {
		s.watch(w, r)
		return
	}
	if r.URL.Path == "/version" {
		_, _ = io.WriteString(w, `{"major": "1", "minor": "37", "gitVersion": "v1.37.0"}`) // the client has gone
		return
	}
	answer, err := s.answer(r)
	if err != nil {
		failure, known := errors.AsType[*apierrors.StatusError](err)
		if !known {
			failure = apierrors.NewBadRequest(err.Error())
		}
		failure.ErrStatus.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
		w.WriteHeader(int(failure.ErrStatus.Code))
		answer = &failure.ErrStatus
	}
	_ = json.NewEncoder(w).Encode(answer) // the client has gone
}

func addressOf(r *http.Request) (at address, subresource string) {
	words := strings.Split(strings.TrimPrefix(r.URL.Path, "/api/v1/"), "/")
	if len(words) > 2 && words[0] == "namespaces" {
		at.namespace = words[1]
		words = words[2:]
	}
	words = append(words, "", "")
	at.resource = words[0]
	at.name = words[1]
	return at, words[2]
}

func discovery(path string) runtime.Object {
	switch path {
	case "/api":
		return &metav1.APIVersions{Versions: []string{"v1"}}
	case "/apis":
		return &metav1.APIGroupList{}
	case "/api/v1":
		list := &metav1.APIResourceList{GroupVersion: "v1"}
		for resource, kind := range kinds {
			list.APIResources = append(list.APIResources, metav1.APIResource{
				Name: resource, Kind: kind.name, Namespaced: kind.namespaced, Verbs: []string{"list", "delete"},
			})
		}
		return list
	}
	return nil
}

func (s *apiServer) answer(r *http.Request) (runtime.Object, error) {
	if served := discovery(r.URL.Path); served != nil {
		return served, nil
	}
	at, subresource := addressOf(r)
	if _, known := kinds[at.resource]; !known || subresource != "" {
		return nil, apierrors.NewNotFound(corev1.Resource(r.URL.Path), "")
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, err
	}
	s.Lock()
	defer s.Unlock()
	if r.URL.Query().Has("dryRun") {
		s = &apiServer{store{objects: maps.Clone(s.objects), changed: make(chan struct{})}}
	}
	switch {
	case r.URL.Query().Has("watch"):
		return nil, errors.New("list first, and then watch")
	case r.Method == http.MethodPost:
		o, err := decode(body)
		if err != nil {
			return nil, err
		}
		return s.create(at, o)
	case r.Method == http.MethodGet && at.name == "":
		return s.selection(at, r.URL.Query().Get("labelSelector"))
	}
	o, err := s.get(at)
	switch {
	case err != nil || r.Method == http.MethodGet:
		return o, err
	case r.Method == http.MethodDelete:
		return s.delete(at, o), nil
	case r.Method == http.MethodPut:
		return s.replace(at, o, body)
	case r.Method == http.MethodPatch && r.Header.Get("Content-Type") != string(types.JSONPatchType):
		return s.patch(at, o, body)
	}
	return nil, apierrors.NewMethodNotSupported(corev1.Resource(at.resource), r.Method)
}

// decode takes JSON, or the protobuf that typed clients send.
func decode(body []byte) (object, error) {
	typed, _, err := scheme.Codecs.UniversalDeserializer().Decode(body, nil, nil)
	if err != nil {
		return nil, err
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	return &unstructured.Unstructured{Object: content}, err
}

func (s *apiServer) selection(in address, selector string) (runtime.Object, error) {
	wanted, err := labels.Parse(selector)
	if err != nil {
		return nil, err
	}
	list := &unstructured.UnstructuredList{}
	list.SetAPIVersion("v1")
	list.SetKind(kinds[in.resource].name + "List")
	list.SetResourceVersion(strconv.Itoa(len(s.history)))
	for _, o := range s.list(in) {
		if wanted.Matches(labels.Set(o.GetLabels())) {
			list.Items = append(list.Items, *o)
		}
	}
	return list, nil
}

func (s *apiServer) replace(at address, old object, body []byte) (object, error) {
	o, err := decode(body)
	if err != nil {
		return nil, err
	}
	o.SetGroupVersionKind(old.GroupVersionKind())
	o.SetNamespace(at.namespace)
	o.SetUID(old.GetUID())
	o.SetCreationTimestamp(old.GetCreationTimestamp())
	return s.update(at, o), nil
}

func (s *apiServer) patch(at address, o object, patch []byte) (object, error) {
	text, err := o.MarshalJSON()
	if err == nil {
		text, err = jsonpatch.MergePatch(text, patch)
	}
	if err == nil {
		o, err = decode(text)
	}
	if err != nil {
		return nil, err
	}
	return s.update(at, o), nil
}

// watch sends every change after the request's resource version, until the client leaves.
func (s *apiServer) watch(w http.ResponseWriter, r *http.Request) {
	in, _ := addressOf(r)
	sent, _ := strconv.Atoi(r.URL.Query().Get("resourceVersion"))
	for {
		s.Lock()
		news := slices.Clone(s.history[sent:])
		changed := s.changed
		s.Unlock()
		sent += len(news)
		for _, c := range news {
			if in.holds(c.at) {
				_ = json.NewEncoder(w).Encode(c) // a client that has gone ends the request's context
			}
		}
		_ = http.NewResponseController(w).Flush()
		select {
		case <-changed:
		case <-r.Context().Done():
			return
		}
	}
}
