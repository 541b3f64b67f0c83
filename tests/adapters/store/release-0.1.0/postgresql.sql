SELECT pg_catalog.set_config('search_path', '', false);
CREATE TABLE public.alembic_version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE public.alerts (
    id text NOT NULL,
    patient text NOT NULL,
    state text NOT NULL,
    body text NOT NULL,
    number integer NOT NULL
);
CREATE TABLE public.arrivals (
    "position" bigint NOT NULL,
    patient text NOT NULL,
    body text NOT NULL
);
CREATE SEQUENCE public.arrivals_position_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.arrivals_position_seq OWNED BY public.arrivals."position";
CREATE TABLE public.assessments (
    id text NOT NULL,
    patient text NOT NULL,
    model text NOT NULL,
    digest text NOT NULL,
    body text NOT NULL,
    revision integer NOT NULL,
    "time" double precision NOT NULL,
    made double precision NOT NULL,
    superseded double precision
);
CREATE TABLE public.audit (
    "position" bigint NOT NULL,
    "time" double precision NOT NULL,
    who text NOT NULL,
    action text NOT NULL,
    patient text NOT NULL,
    alert text,
    card text
);
CREATE SEQUENCE public.audit_position_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.audit_position_seq OWNED BY public.audit."position";
CREATE TABLE public.drift (
    name text NOT NULL,
    body text NOT NULL
);
CREATE TABLE public.marks (
    name text NOT NULL,
    value double precision NOT NULL
);
CREATE TABLE public.outbox (
    "position" bigint NOT NULL,
    sink text NOT NULL,
    patient text NOT NULL,
    subject text NOT NULL,
    body text NOT NULL,
    attempts integer NOT NULL,
    due double precision NOT NULL
);
CREATE SEQUENCE public.outbox_position_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.outbox_position_seq OWNED BY public.outbox."position";
CREATE TABLE public.patients (
    id text NOT NULL,
    listed boolean NOT NULL,
    scored boolean NOT NULL,
    in_hospital boolean NOT NULL,
    admitted boolean NOT NULL,
    stale boolean NOT NULL,
    changed double precision NOT NULL,
    merged_into text,
    recipe text,
    issuer text,
    glance text,
    admission text,
    review_at double precision,
    polled double precision,
    reconciled double precision,
    admission_time double precision
);
CREATE TABLE public.records (
    patient text NOT NULL,
    digest text NOT NULL,
    name text NOT NULL,
    body text NOT NULL
);
CREATE TABLE public.spent_tokens (
    digest text NOT NULL,
    expires double precision NOT NULL
);
ALTER TABLE ONLY public.arrivals ALTER COLUMN "position" SET DEFAULT nextval('public.arrivals_position_seq'::regclass);
ALTER TABLE ONLY public.audit ALTER COLUMN "position" SET DEFAULT nextval('public.audit_position_seq'::regclass);
ALTER TABLE ONLY public.outbox ALTER COLUMN "position" SET DEFAULT nextval('public.outbox_position_seq'::regclass);
INSERT INTO public.alembic_version VALUES ('1');
INSERT INTO public.alerts VALUES ('8cd992ea0950d0c9bbc509320640b950', 'hl7-open', 'open', '{"id":"8cd992ea0950d0c9bbc509320640b950","patient":"hl7-open","number":1,"reason":"high","assessment":"37ddb687f36373709eca2ade6775476c","model":"lnlca-local","time":"2020-03-01T16:00:00Z","band":"high","probability":0.996810710442323,"evidence":["Patient/hl7-open","hl7-open:order8:2532-0","hl7-open:order8:1988-5","hl7-open:order8:736-9","hl7-open:order8:770-8"],"raised":"2020-03-01T20:00:00Z","state":"open","closed_after":null,"paged":"2020-03-01T20:00:00Z","acknowledged_by":null,"snoozed_until":null,"snoozed_by":null,"snooze_reason":null}', 1);
INSERT INTO public.alerts VALUES ('2eeaa9c6e8f838baefd4bd5ceaf17560', 'hl7-left', 'resolved', '{"id":"2eeaa9c6e8f838baefd4bd5ceaf17560","patient":"hl7-left","number":1,"reason":"high","assessment":"8a078c46314d81e6802381bd892f7c59","model":"lnlca-local","time":"2020-03-01T16:00:00Z","band":"high","probability":0.996810710442323,"evidence":["Patient/hl7-left","hl7-left:order8:2532-0","hl7-left:order8:1988-5","hl7-left:order8:736-9","hl7-left:order8:770-8"],"raised":"2020-03-01T20:00:00Z","state":"resolved","closed_after":"2020-03-01T16:00:00Z","paged":"2020-03-01T20:00:00Z","acknowledged_by":null,"snoozed_until":null,"snoozed_by":null,"snooze_reason":null}', 1);
INSERT INTO public.alerts VALUES ('606f7febef62e6dd7db0cc815a86a767', 'fhir-planned-end', 'resolved', '{"id":"606f7febef62e6dd7db0cc815a86a767","patient":"fhir-planned-end","number":1,"reason":"high","assessment":"15a619dcdcd6021c1efbff66feeff104","model":"lnlca-local","time":"2020-03-01T16:00:00Z","band":"high","probability":0.996810710442323,"evidence":["Patient/fhir-planned-end","Observation/fhir-planned-end-4-0","Observation/fhir-planned-end-4-1","Observation/fhir-planned-end-4-2","Observation/fhir-planned-end-4-3"],"raised":"2020-03-01T20:00:00Z","state":"resolved","closed_after":"2020-03-01T16:00:00Z","paged":null,"acknowledged_by":null,"snoozed_until":null,"snoozed_by":null,"snooze_reason":null}', 1);
INSERT INTO public.alerts VALUES ('93312a222d71e04fc24027d72aba97a2', 'hl7-acknowledged', 'open', '{"id":"93312a222d71e04fc24027d72aba97a2","patient":"hl7-acknowledged","number":1,"reason":"high","assessment":"f41d616592f49b95b3e09e292840b77f","model":"lnlca-local","time":"2020-03-01T16:00:00Z","band":"high","probability":0.996810710442323,"evidence":["Patient/hl7-acknowledged","hl7-acknowledged:order8:2532-0","hl7-acknowledged:order8:1988-5","hl7-acknowledged:order8:736-9","hl7-acknowledged:order8:770-8"],"raised":"2020-03-01T20:00:00Z","state":"open","closed_after":null,"paged":"2020-03-01T20:00:00Z","acknowledged_by":"ward nurse","snoozed_until":null,"snoozed_by":null,"snooze_reason":null}', 1);
INSERT INTO public.alerts VALUES ('d1f5ac41193e80700360b02cedd13c51', 'fhir-snoozed', 'open', '{"id":"d1f5ac41193e80700360b02cedd13c51","patient":"fhir-snoozed","number":1,"reason":"high","assessment":"9735f2c237b385931a2bfc8957dc31de","model":"lnlca-local","time":"2020-03-01T16:00:00Z","band":"high","probability":0.996810710442323,"evidence":["Patient/fhir-snoozed","Observation/fhir-snoozed-4-0","Observation/fhir-snoozed-4-1","Observation/fhir-snoozed-4-2","Observation/fhir-snoozed-4-3"],"raised":"2020-03-01T20:00:00Z","state":"open","closed_after":null,"paged":"2020-03-01T20:00:00Z","acknowledged_by":null,"snoozed_until":"2020-03-01T22:00:00Z","snoozed_by":"ward nurse","snooze_reason":"in theatre"}', 1);
INSERT INTO public.alerts VALUES ('1e868e795debc6b32ce52123535e8355', 'fhir-undelivered', 'open', '{"id":"1e868e795debc6b32ce52123535e8355","patient":"fhir-undelivered","number":1,"reason":"high","assessment":"21a0b77a1b9d23676be0fe3cf03502dd","model":"lnlca-local","time":"2020-03-01T19:00:00Z","band":"high","probability":0.996810710442323,"evidence":["Patient/fhir-undelivered","Observation/fhir-undelivered-1-0","Observation/fhir-undelivered-1-1","Observation/fhir-undelivered-1-2","Observation/fhir-undelivered-1-3"],"raised":"2020-03-01T20:00:00Z","state":"open","closed_after":null,"paged":"2020-03-01T20:00:00Z","acknowledged_by":null,"snoozed_until":null,"snoozed_by":null,"snooze_reason":null}', 1);
INSERT INTO public.arrivals VALUES (7, 'fhir-undelivered', '[["ldh",800.0,1583089200.0],["crp",200.0,1583089200.0],["lymphocytes_pct",3.0,1583089200.0],["neutrophils_pct",92.0,1583089200.0]]');
INSERT INTO public.assessments VALUES ('37ddb687f36373709eca2ade6775476c', 'hl7-open', 'lnlca-local', '5d1757eea2d778903b319005', '{"id":"37ddb687f36373709eca2ade6775476c","patient":"hl7-open","encounter":"hl7-open:v1","time":"2020-03-01T16:00:00Z","model":"lnlca-local","model_version":"1-3a264858","status":"scored","reason":null,"probability":0.996810710442323,"interval":null,"next_test":null,"band":"high","points":17.110004114570003,"rule":null,"inputs":{"age":{"value":70.0,"unit":"a","time":"2020-03-01T16:00:00Z","source":"Patient/hl7-open"},"ldh":{"value":800.0,"unit":"U/L","time":"2020-03-01T16:00:00Z","source":"hl7-open:order8:2532-0"},"crp":{"value":200.0,"unit":"mg/L","time":"2020-03-01T16:00:00Z","source":"hl7-open:order8:1988-5"},"lymphocytes_pct":{"value":3.0,"unit":"%","time":"2020-03-01T16:00:00Z","source":"hl7-open:order8:736-9"},"neutrophils_pct":{"value":92.0,"unit":"%","time":"2020-03-01T16:00:00Z","source":"hl7-open:order8:770-8"}},"missing":[],"imputed":[],"warnings":[],"explanation":{"scale":"log-odds","baseline":-1.1163612200000008,"contributions":{"age":0.5880304,"ldh":3.2718496,"crp":1.6236297,"lymphocytes_pct":1.8518410800000003,"neutrophils_pct":-0.47422685}}}', 1, 1583078400, 1583092800, NULL);
INSERT INTO public.assessments VALUES ('f41d616592f49b95b3e09e292840b77f', 'hl7-acknowledged', 'lnlca-local', 'b627e6cfc7ac92e41e2cda91', '{"id":"f41d616592f49b95b3e09e292840b77f","patient":"hl7-acknowledged","encounter":"hl7-acknowledged:v1","time":"2020-03-01T16:00:00Z","model":"lnlca-local","model_version":"1-3a264858","status":"scored","reason":null,"probability":0.996810710442323,"interval":null,"next_test":null,"band":"high","points":17.110004114570003,"rule":null,"inputs":{"age":{"value":70.0,"unit":"a","time":"2020-03-01T16:00:00Z","source":"Patient/hl7-acknowledged"},"ldh":{"value":800.0,"unit":"U/L","time":"2020-03-01T16:00:00Z","source":"hl7-acknowledged:order8:2532-0"},"crp":{"value":200.0,"unit":"mg/L","time":"2020-03-01T16:00:00Z","source":"hl7-acknowledged:order8:1988-5"},"lymphocytes_pct":{"value":3.0,"unit":"%","time":"2020-03-01T16:00:00Z","source":"hl7-acknowledged:order8:736-9"},"neutrophils_pct":{"value":92.0,"unit":"%","time":"2020-03-01T16:00:00Z","source":"hl7-acknowledged:order8:770-8"}},"missing":[],"imputed":[],"warnings":[],"explanation":{"scale":"log-odds","baseline":-1.1163612200000008,"contributions":{"age":0.5880304,"ldh":3.2718496,"crp":1.6236297,"lymphocytes_pct":1.8518410800000003,"neutrophils_pct":-0.47422685}}}', 1, 1583078400, 1583092800, NULL);
INSERT INTO public.assessments VALUES ('8a078c46314d81e6802381bd892f7c59', 'hl7-left', 'lnlca-local', '525c04641a83ecb1f850d1c5', '{"id":"8a078c46314d81e6802381bd892f7c59","patient":"hl7-left","encounter":"hl7-left:v1","time":"2020-03-01T16:00:00Z","model":"lnlca-local","model_version":"1-3a264858","status":"scored","reason":null,"probability":0.996810710442323,"interval":null,"next_test":null,"band":"high","points":17.110004114570003,"rule":null,"inputs":{"age":{"value":70.0,"unit":"a","time":"2020-03-01T16:00:00Z","source":"Patient/hl7-left"},"ldh":{"value":800.0,"unit":"U/L","time":"2020-03-01T16:00:00Z","source":"hl7-left:order8:2532-0"},"crp":{"value":200.0,"unit":"mg/L","time":"2020-03-01T16:00:00Z","source":"hl7-left:order8:1988-5"},"lymphocytes_pct":{"value":3.0,"unit":"%","time":"2020-03-01T16:00:00Z","source":"hl7-left:order8:736-9"},"neutrophils_pct":{"value":92.0,"unit":"%","time":"2020-03-01T16:00:00Z","source":"hl7-left:order8:770-8"}},"missing":[],"imputed":[],"warnings":[],"explanation":{"scale":"log-odds","baseline":-1.1163612200000008,"contributions":{"age":0.5880304,"ldh":3.2718496,"crp":1.6236297,"lymphocytes_pct":1.8518410800000003,"neutrophils_pct":-0.47422685}}}', 1, 1583078400, 1583092800, NULL);
INSERT INTO public.assessments VALUES ('b470b83ec8de64fa7ec0ed888e0889d3', 'hl7-well', 'lnlca-local', '16868049434875e96d0dd35b', '{"id":"b470b83ec8de64fa7ec0ed888e0889d3","patient":"hl7-well","encounter":"hl7-well:v1","time":"2020-03-01T16:00:00Z","model":"lnlca-local","model_version":"1-3a264858","status":"scored","reason":null,"probability":0.01598060842460241,"interval":null,"next_test":null,"band":"low","points":9.571639682525,"rule":null,"inputs":{"age":{"value":70.0,"unit":"a","time":"2020-03-01T16:00:00Z","source":"Patient/hl7-well"},"ldh":{"value":180.0,"unit":"U/L","time":"2020-03-01T16:00:00Z","source":"hl7-well:order8:2532-0"},"crp":{"value":5.0,"unit":"mg/L","time":"2020-03-01T16:00:00Z","source":"hl7-well:order8:1988-5"},"lymphocytes_pct":{"value":30.0,"unit":"%","time":"2020-03-01T16:00:00Z","source":"hl7-well:order8:736-9"},"neutrophils_pct":{"value":60.0,"unit":"%","time":"2020-03-01T16:00:00Z","source":"hl7-well:order8:770-8"}},"missing":[],"imputed":[],"warnings":[],"explanation":{"scale":"log-odds","baseline":-1.1163612200000008,"contributions":{"age":0.5880304,"ldh":-1.1000184,"crp":-0.5301648,"lymphocytes_pct":-2.53409832,"neutrophils_pct":0.57234275}}}', 1, 1583078400, 1583092800, NULL);
INSERT INTO public.assessments VALUES ('9735f2c237b385931a2bfc8957dc31de', 'fhir-snoozed', 'lnlca-local', '38d9104e4b9bc814f150ac6f', '{"id":"9735f2c237b385931a2bfc8957dc31de","patient":"fhir-snoozed","encounter":"fhir-snoozed-stay","time":"2020-03-01T16:00:00Z","model":"lnlca-local","model_version":"1-3a264858","status":"scored","reason":null,"probability":0.996810710442323,"interval":null,"next_test":null,"band":"high","points":17.110004114570003,"rule":null,"inputs":{"age":{"value":70.0,"unit":"a","time":"2020-03-01T16:00:00Z","source":"Patient/fhir-snoozed"},"ldh":{"value":800.0,"unit":"U/L","time":"2020-03-01T16:00:00Z","source":"Observation/fhir-snoozed-4-0"},"crp":{"value":200.0,"unit":"mg/L","time":"2020-03-01T16:00:00Z","source":"Observation/fhir-snoozed-4-1"},"lymphocytes_pct":{"value":3.0,"unit":"%","time":"2020-03-01T16:00:00Z","source":"Observation/fhir-snoozed-4-2"},"neutrophils_pct":{"value":92.0,"unit":"%","time":"2020-03-01T16:00:00Z","source":"Observation/fhir-snoozed-4-3"}},"missing":[],"imputed":[],"warnings":[],"explanation":{"scale":"log-odds","baseline":-1.1163612200000008,"contributions":{"age":0.5880304,"ldh":3.2718496,"crp":1.6236297,"lymphocytes_pct":1.8518410800000003,"neutrophils_pct":-0.47422685}}}', 1, 1583078400, 1583092800, NULL);
INSERT INTO public.assessments VALUES ('15a619dcdcd6021c1efbff66feeff104', 'fhir-planned-end', 'lnlca-local', 'fda2bbe8a9b5274898bb72e1', '{"id":"15a619dcdcd6021c1efbff66feeff104","patient":"fhir-planned-end","encounter":"fhir-planned-end-stay","time":"2020-03-01T16:00:00Z","model":"lnlca-local","model_version":"1-3a264858","status":"scored","reason":null,"probability":0.996810710442323,"interval":null,"next_test":null,"band":"high","points":17.110004114570003,"rule":null,"inputs":{"age":{"value":70.0,"unit":"a","time":"2020-03-01T16:00:00Z","source":"Patient/fhir-planned-end"},"ldh":{"value":800.0,"unit":"U/L","time":"2020-03-01T16:00:00Z","source":"Observation/fhir-planned-end-4-0"},"crp":{"value":200.0,"unit":"mg/L","time":"2020-03-01T16:00:00Z","source":"Observation/fhir-planned-end-4-1"},"lymphocytes_pct":{"value":3.0,"unit":"%","time":"2020-03-01T16:00:00Z","source":"Observation/fhir-planned-end-4-2"},"neutrophils_pct":{"value":92.0,"unit":"%","time":"2020-03-01T16:00:00Z","source":"Observation/fhir-planned-end-4-3"}},"missing":[],"imputed":[],"warnings":[],"explanation":{"scale":"log-odds","baseline":-1.1163612200000008,"contributions":{"age":0.5880304,"ldh":3.2718496,"crp":1.6236297,"lymphocytes_pct":1.8518410800000003,"neutrophils_pct":-0.47422685}}}', 1, 1583078400, 1583092800, NULL);
INSERT INTO public.assessments VALUES ('21a0b77a1b9d23676be0fe3cf03502dd', 'fhir-undelivered', 'lnlca-local', 'ec9f075a0a2d8c11ab63a327', '{"id":"21a0b77a1b9d23676be0fe3cf03502dd","patient":"fhir-undelivered","encounter":"fhir-undelivered-stay","time":"2020-03-01T19:00:00Z","model":"lnlca-local","model_version":"1-3a264858","status":"scored","reason":null,"probability":0.996810710442323,"interval":null,"next_test":null,"band":"high","points":17.110004114570003,"rule":null,"inputs":{"age":{"value":70.0,"unit":"a","time":"2020-03-01T19:00:00Z","source":"Patient/fhir-undelivered"},"ldh":{"value":800.0,"unit":"U/L","time":"2020-03-01T19:00:00Z","source":"Observation/fhir-undelivered-1-0"},"crp":{"value":200.0,"unit":"mg/L","time":"2020-03-01T19:00:00Z","source":"Observation/fhir-undelivered-1-1"},"lymphocytes_pct":{"value":3.0,"unit":"%","time":"2020-03-01T19:00:00Z","source":"Observation/fhir-undelivered-1-2"},"neutrophils_pct":{"value":92.0,"unit":"%","time":"2020-03-01T19:00:00Z","source":"Observation/fhir-undelivered-1-3"}},"missing":[],"imputed":[],"warnings":[],"explanation":{"scale":"log-odds","baseline":-1.1163612200000008,"contributions":{"age":0.5880304,"ldh":3.2718496,"crp":1.6236297,"lymphocytes_pct":1.8518410800000003,"neutrophils_pct":-0.47422685}}}', 1, 1583089200, 1583092800, NULL);
INSERT INTO public.audit VALUES (1, 1583092800, 'ward nurse', 'acknowledged', 'hl7-acknowledged', '93312a222d71e04fc24027d72aba97a2', NULL);
INSERT INTO public.audit VALUES (2, 1583092800, 'ward nurse', 'snoozed', 'fhir-snoozed', 'd1f5ac41193e80700360b02cedd13c51', NULL);
INSERT INTO public.drift VALUES ('baseline', '{"watches":{"ldh":{"input":"ldh","baseline":[],"levels":[],"recent":[[238,800.0],[118,800.0],[34,800.0],[96,180.0],[228,800.0],[29,800.0]],"ratio":null,"alarm":"","newest":1583078400.0,"late_share":0.0},"crp":{"input":"crp","baseline":[],"levels":[],"recent":[[238,200.0],[118,200.0],[34,200.0],[96,5.0],[228,200.0],[29,200.0]],"ratio":null,"alarm":"","newest":1583078400.0,"late_share":0.0},"lymphocytes_pct":{"input":"lymphocytes_pct","baseline":[],"levels":[],"recent":[[238,3.0],[118,3.0],[34,3.0],[96,30.0],[228,3.0],[29,3.0]],"ratio":null,"alarm":"","newest":1583078400.0,"late_share":0.0},"neutrophils_pct":{"input":"neutrophils_pct","baseline":[],"levels":[],"recent":[[238,92.0],[118,92.0],[34,92.0],[96,60.0],[228,92.0],[29,92.0]],"ratio":null,"alarm":"","newest":1583078400.0,"late_share":0.0}},"model":"<Model lnlca-local 1-3a264858>","since":0.0,"until":null,"shares":{}}');
INSERT INTO public.drift VALUES ('findings', '{"alarms":{},"notices":[],"median_ratios":{},"shares":{},"observed_deaths":0,"expected_deaths":1.993621420884646}');
INSERT INTO public.marks VALUES ('lag', 10800);
INSERT INTO public.marks VALUES ('last result', 1583092800);
INSERT INTO public.outbox VALUES (8, 'webhook', 'fhir-undelivered', '1e868e795debc6b32ce52123535e8355', '{"id":"1e868e795debc6b32ce52123535e8355","type":"alert.raised","patient":"fhir-undelivered","data":{"id":"1e868e795debc6b32ce52123535e8355","patient":"fhir-undelivered","number":1,"reason":"high","assessment":"21a0b77a1b9d23676be0fe3cf03502dd","model":"lnlca-local","time":"2020-03-01T19:00:00Z","band":"high","probability":0.996810710442323,"evidence":["Patient/fhir-undelivered","Observation/fhir-undelivered-1-0","Observation/fhir-undelivered-1-1","Observation/fhir-undelivered-1-2","Observation/fhir-undelivered-1-3"],"raised":"2020-03-01T20:00:00Z","state":"open","closed_after":null,"paged":"2020-03-01T20:00:00Z","acknowledged_by":null,"snoozed_until":null,"snoozed_by":null,"snooze_reason":null}}', 0, 1583092800);
INSERT INTO public.patients VALUES ('hl7-left', false, true, false, false, false, 1583092800, NULL, 'e46d9c76595cd1c69a6294c8', NULL, NULL, '["<Model lnlca-local 1-3a264858>",0.996810710442323,true,[],false]', 1583337600, NULL, NULL, 1583078400);
INSERT INTO public.patients VALUES ('hl7-open', false, true, true, true, false, 1583092800, NULL, 'e46d9c76595cd1c69a6294c8', NULL, '{"course":[["2020-03-01T16:00:00Z","high",0.996810710442323,17.110004114570003]],"ward":"East 4","bed":"12 B","by_number":true,"person":"70, male","model":"lnlca-local 1-3a264858","drivers":"LDH 800 U/L, CRP 200 mg/L, lymphocytes 3%","oldest_lab":"2020-03-01T16:00:00Z","fresh_until":"2020-03-04T16:00:00Z"}', '["<Model lnlca-local 1-3a264858>",0.996810710442323,true,[],null]', 1583337600, NULL, NULL, 1583078400);
INSERT INTO public.patients VALUES ('fhir-undelivered', false, true, true, true, false, 1583092800, NULL, 'e46d9c76595cd1c69a6294c8', NULL, '{"course":[["2020-03-01T19:00:00Z","high",0.996810710442323,17.110004114570003]],"person":"70, male","model":"lnlca-local 1-3a264858","drivers":"LDH 800 U/L, CRP 200 mg/L, lymphocytes 3%","oldest_lab":"2020-03-01T19:00:00Z","fresh_until":"2020-03-04T19:00:00Z"}', '["<Model lnlca-local 1-3a264858>",0.996810710442323,true,[],null]', 1583348400, NULL, NULL, 1583089200);
INSERT INTO public.patients VALUES ('fhir-planned-end', false, true, false, false, false, 1583092800, NULL, 'e46d9c76595cd1c69a6294c8', NULL, NULL, '["<Model lnlca-local 1-3a264858>",0.996810710442323,true,[],false]', 1583337600, NULL, NULL, 1583078400);
INSERT INTO public.patients VALUES ('fhir-snoozed', false, true, true, true, false, 1583092800, NULL, 'e46d9c76595cd1c69a6294c8', NULL, '{"course":[["2020-03-01T16:00:00Z","high",0.996810710442323,17.110004114570003]],"person":"70, male","model":"lnlca-local 1-3a264858","drivers":"LDH 800 U/L, CRP 200 mg/L, lymphocytes 3%","oldest_lab":"2020-03-01T16:00:00Z","fresh_until":"2020-03-04T16:00:00Z"}', '["<Model lnlca-local 1-3a264858>",0.996810710442323,true,[],null]', 1583100000, NULL, NULL, 1583078400);
INSERT INTO public.patients VALUES ('hl7-acknowledged', false, true, true, true, false, 1583092800, NULL, 'e46d9c76595cd1c69a6294c8', NULL, '{"course":[["2020-03-01T16:00:00Z","high",0.996810710442323,17.110004114570003]],"ward":"East 4","bed":"12 B","by_number":true,"person":"70, male","model":"lnlca-local 1-3a264858","drivers":"LDH 800 U/L, CRP 200 mg/L, lymphocytes 3%","oldest_lab":"2020-03-01T16:00:00Z","fresh_until":"2020-03-04T16:00:00Z"}', '["<Model lnlca-local 1-3a264858>",0.996810710442323,true,[],null]', 1583337600, NULL, NULL, 1583078400);
INSERT INTO public.patients VALUES ('hl7-well', false, true, true, true, false, 1583092800, NULL, 'e46d9c76595cd1c69a6294c8', NULL, '{"course":[["2020-03-01T16:00:00Z","low",0.01598060842460241,9.571639682525]],"ward":"East 4","bed":"12 B","by_number":true,"person":"70, male","model":"lnlca-local 1-3a264858","drivers":"age 70","oldest_lab":"2020-03-01T16:00:00Z","fresh_until":"2020-03-04T16:00:00Z"}', '["<Model lnlca-local 1-3a264858>",0.01598060842460241,false,[],null]', 1583337600, NULL, NULL, 1583078400);
INSERT INTO public.records VALUES ('hl7-open', '387554800512ae29ad6a5213', 'Encounter/hl7-open:v1', '["Stay",{"id":"hl7-open:v1","patient":"hl7-open","start":"2020-03-01T08:00:00+00:00","version":"15830496001","updated":"2020-03-01T08:00:00+00:00","ward":"East 4","bed":"12 B","states":["id","end","finished","died","start","status","setting","ward","bed"]}]');
INSERT INTO public.records VALUES ('hl7-open', '418235e5dd7e3af6ea6d5eb0', 'Patient/hl7-open', '["Patient",{"id":"hl7-open","birth_date":"1950-01-15","sex":"male","version":"15830820000","updated":"2020-03-01T17:00:00+00:00","states":["id","birth_date","sex"]}]');
INSERT INTO public.records VALUES ('hl7-open', 'e4d94b882eb65248d1869f6a', 'hl7-open:order8:2532-0', '["Result",{"patient":"hl7-open","time":"2020-03-01T16:00:00+00:00","code":[["http://loinc.org","2532-0"]],"value":800.0,"unit":"U/L","id":"hl7-open:order8:2532-0","version":"15830820002","updated":"2020-03-01T17:00:00+00:00","issued":"2020-03-01T17:00:00+00:00","recurs":true}]');
INSERT INTO public.records VALUES ('hl7-open', 'a86d70a6e814c33955cd548c', 'hl7-open:order8:1988-5', '["Result",{"patient":"hl7-open","time":"2020-03-01T16:00:00+00:00","code":[["http://loinc.org","1988-5"]],"value":200.0,"unit":"mg/L","id":"hl7-open:order8:1988-5","version":"15830820002","updated":"2020-03-01T17:00:00+00:00","issued":"2020-03-01T17:00:00+00:00","recurs":true}]');
INSERT INTO public.records VALUES ('hl7-open', '9d576d50114873acb473ce5d', 'hl7-open:order8:736-9', '["Result",{"patient":"hl7-open","time":"2020-03-01T16:00:00+00:00","code":[["http://loinc.org","736-9"]],"value":3.0,"unit":"%","id":"hl7-open:order8:736-9","version":"15830820002","updated":"2020-03-01T17:00:00+00:00","issued":"2020-03-01T17:00:00+00:00","recurs":true}]');
INSERT INTO public.records VALUES ('hl7-open', '2f9663502610ec6c814a0680', 'hl7-open:order8:770-8', '["Result",{"patient":"hl7-open","time":"2020-03-01T16:00:00+00:00","code":[["http://loinc.org","770-8"]],"value":92.0,"unit":"%","id":"hl7-open:order8:770-8","version":"15830820002","updated":"2020-03-01T17:00:00+00:00","issued":"2020-03-01T17:00:00+00:00","recurs":true}]');
INSERT INTO public.records VALUES ('hl7-acknowledged', 'fda8662422b461745863c118', 'Encounter/hl7-acknowledged:v1', '["Stay",{"id":"hl7-acknowledged:v1","patient":"hl7-acknowledged","start":"2020-03-01T08:00:00+00:00","version":"15830496001","updated":"2020-03-01T08:00:00+00:00","ward":"East 4","bed":"12 B","states":["id","end","finished","died","start","status","setting","ward","bed"]}]');
INSERT INTO public.records VALUES ('hl7-acknowledged', '03cc97beaf7d9ebc59617373', 'Patient/hl7-acknowledged', '["Patient",{"id":"hl7-acknowledged","birth_date":"1950-01-15","sex":"male","version":"15830820000","updated":"2020-03-01T17:00:00+00:00","states":["id","birth_date","sex"]}]');
INSERT INTO public.records VALUES ('hl7-acknowledged', 'bdc90e5002237f07f931065f', 'hl7-acknowledged:order8:2532-0', '["Result",{"patient":"hl7-acknowledged","time":"2020-03-01T16:00:00+00:00","code":[["http://loinc.org","2532-0"]],"value":800.0,"unit":"U/L","id":"hl7-acknowledged:order8:2532-0","version":"15830820002","updated":"2020-03-01T17:00:00+00:00","issued":"2020-03-01T17:00:00+00:00","recurs":true}]');
INSERT INTO public.records VALUES ('hl7-acknowledged', '2c12d7533f1c27c407ab2a9d', 'hl7-acknowledged:order8:1988-5', '["Result",{"patient":"hl7-acknowledged","time":"2020-03-01T16:00:00+00:00","code":[["http://loinc.org","1988-5"]],"value":200.0,"unit":"mg/L","id":"hl7-acknowledged:order8:1988-5","version":"15830820002","updated":"2020-03-01T17:00:00+00:00","issued":"2020-03-01T17:00:00+00:00","recurs":true}]');
INSERT INTO public.records VALUES ('hl7-acknowledged', '5eb2c753bae0d713f70c3695', 'hl7-acknowledged:order8:736-9', '["Result",{"patient":"hl7-acknowledged","time":"2020-03-01T16:00:00+00:00","code":[["http://loinc.org","736-9"]],"value":3.0,"unit":"%","id":"hl7-acknowledged:order8:736-9","version":"15830820002","updated":"2020-03-01T17:00:00+00:00","issued":"2020-03-01T17:00:00+00:00","recurs":true}]');
INSERT INTO public.records VALUES ('hl7-acknowledged', '55330481d0ebd971735001aa', 'hl7-acknowledged:order8:770-8', '["Result",{"patient":"hl7-acknowledged","time":"2020-03-01T16:00:00+00:00","code":[["http://loinc.org","770-8"]],"value":92.0,"unit":"%","id":"hl7-acknowledged:order8:770-8","version":"15830820002","updated":"2020-03-01T17:00:00+00:00","issued":"2020-03-01T17:00:00+00:00","recurs":true}]');
INSERT INTO public.records VALUES ('hl7-left', 'beaecba19025d252c7cb18d2', 'Encounter/hl7-left:v1', '["Stay",{"id":"hl7-left:v1","patient":"hl7-left","start":"2020-03-01T08:00:00+00:00","version":"15830496001","updated":"2020-03-01T08:00:00+00:00","ward":"East 4","bed":"12 B","states":["id","end","finished","died","start","status","setting","ward","bed"]}]');
INSERT INTO public.records VALUES ('hl7-left', '473915d80a93bbc7207c662b', 'hl7-left:order8:2532-0', '["Result",{"patient":"hl7-left","time":"2020-03-01T16:00:00+00:00","code":[["http://loinc.org","2532-0"]],"value":800.0,"unit":"U/L","id":"hl7-left:order8:2532-0","version":"15830820002","updated":"2020-03-01T17:00:00+00:00","issued":"2020-03-01T17:00:00+00:00","recurs":true}]');
INSERT INTO public.records VALUES ('hl7-left', 'fa859d614f1089d7c6a2eefd', 'hl7-left:order8:1988-5', '["Result",{"patient":"hl7-left","time":"2020-03-01T16:00:00+00:00","code":[["http://loinc.org","1988-5"]],"value":200.0,"unit":"mg/L","id":"hl7-left:order8:1988-5","version":"15830820002","updated":"2020-03-01T17:00:00+00:00","issued":"2020-03-01T17:00:00+00:00","recurs":true}]');
INSERT INTO public.records VALUES ('hl7-left', '8a02b0a8de96771a97e406d3', 'hl7-left:order8:736-9', '["Result",{"patient":"hl7-left","time":"2020-03-01T16:00:00+00:00","code":[["http://loinc.org","736-9"]],"value":3.0,"unit":"%","id":"hl7-left:order8:736-9","version":"15830820002","updated":"2020-03-01T17:00:00+00:00","issued":"2020-03-01T17:00:00+00:00","recurs":true}]');
INSERT INTO public.records VALUES ('hl7-left', '222403b9d21b6f59f2758a4b', 'hl7-left:order8:770-8', '["Result",{"patient":"hl7-left","time":"2020-03-01T16:00:00+00:00","code":[["http://loinc.org","770-8"]],"value":92.0,"unit":"%","id":"hl7-left:order8:770-8","version":"15830820002","updated":"2020-03-01T17:00:00+00:00","issued":"2020-03-01T17:00:00+00:00","recurs":true}]');
INSERT INTO public.records VALUES ('hl7-well', 'b0d9df452623d4d67b7b94c1', 'Encounter/hl7-well:v1', '["Stay",{"id":"hl7-well:v1","patient":"hl7-well","start":"2020-03-01T08:00:00+00:00","version":"15830496001","updated":"2020-03-01T08:00:00+00:00","ward":"East 4","bed":"12 B","states":["id","end","finished","died","start","status","setting","ward","bed"]}]');
INSERT INTO public.records VALUES ('hl7-well', 'eca0dea46ba04558df3efc03', 'Patient/hl7-well', '["Patient",{"id":"hl7-well","birth_date":"1950-01-15","sex":"male","version":"15830820000","updated":"2020-03-01T17:00:00+00:00","states":["id","birth_date","sex"]}]');
INSERT INTO public.records VALUES ('hl7-well', '4212ca30a9768f67c11e85fc', 'hl7-well:order8:2532-0', '["Result",{"patient":"hl7-well","time":"2020-03-01T16:00:00+00:00","code":[["http://loinc.org","2532-0"]],"value":180.0,"unit":"U/L","id":"hl7-well:order8:2532-0","version":"15830820002","updated":"2020-03-01T17:00:00+00:00","issued":"2020-03-01T17:00:00+00:00","recurs":true}]');
INSERT INTO public.records VALUES ('hl7-well', '0581e7378e82e5fe25689131', 'hl7-well:order8:1988-5', '["Result",{"patient":"hl7-well","time":"2020-03-01T16:00:00+00:00","code":[["http://loinc.org","1988-5"]],"value":5.0,"unit":"mg/L","id":"hl7-well:order8:1988-5","version":"15830820002","updated":"2020-03-01T17:00:00+00:00","issued":"2020-03-01T17:00:00+00:00","recurs":true}]');
INSERT INTO public.records VALUES ('hl7-left', '8c5ee34b2a0673df4e09526d', 'Patient/hl7-left', '["Patient",{"id":"hl7-left","birth_date":"1950-01-15","sex":"male","version":"15830856003","updated":"2020-03-01T18:00:00+00:00","states":["id","birth_date","sex"]}]');
INSERT INTO public.records VALUES ('hl7-well', '8a21e72cd272f0b0781a8f13', 'hl7-well:order8:736-9', '["Result",{"patient":"hl7-well","time":"2020-03-01T16:00:00+00:00","code":[["http://loinc.org","736-9"]],"value":30.0,"unit":"%","id":"hl7-well:order8:736-9","version":"15830820002","updated":"2020-03-01T17:00:00+00:00","issued":"2020-03-01T17:00:00+00:00","recurs":true}]');
INSERT INTO public.records VALUES ('hl7-well', 'e7cb428b5e9f578adf0e11af', 'hl7-well:order8:770-8', '["Result",{"patient":"hl7-well","time":"2020-03-01T16:00:00+00:00","code":[["http://loinc.org","770-8"]],"value":60.0,"unit":"%","id":"hl7-well:order8:770-8","version":"15830820002","updated":"2020-03-01T17:00:00+00:00","issued":"2020-03-01T17:00:00+00:00","recurs":true}]');
INSERT INTO public.records VALUES ('hl7-left', 'e34319c8279240377d9a9356', 'Encounter/hl7-left:v1', '["Stay",{"id":"hl7-left:v1","patient":"hl7-left","end":"2020-03-01T18:00:00+00:00","finished":true,"version":"15830856003","updated":"2020-03-01T18:00:00+00:00","ward":"East 4","bed":"12 B","states":["id","end","setting","ward","bed","finished"]}]');
INSERT INTO public.records VALUES ('fhir-snoozed', 'f721e386503fdf7d3ccb4534', 'Observation/fhir-snoozed-4-0', '["Result",{"patient":"fhir-snoozed","time":"2020-03-01T16:00:00+00:00","code":[["http://loinc.org","2532-0"]],"value":800.0,"unit":"U/L","id":"Observation/fhir-snoozed-4-0","unit_text":"U/L"}]');
INSERT INTO public.records VALUES ('fhir-snoozed', '5623c3a8ee29fcb248b05755', 'Observation/fhir-snoozed-4-1', '["Result",{"patient":"fhir-snoozed","time":"2020-03-01T16:00:00+00:00","code":[["http://loinc.org","1988-5"]],"value":200.0,"unit":"mg/L","id":"Observation/fhir-snoozed-4-1","unit_text":"mg/L"}]');
INSERT INTO public.records VALUES ('fhir-snoozed', '88dc7e3898ec052448899312', 'Observation/fhir-snoozed-4-2', '["Result",{"patient":"fhir-snoozed","time":"2020-03-01T16:00:00+00:00","code":[["http://loinc.org","736-9"]],"value":3.0,"unit":"%","id":"Observation/fhir-snoozed-4-2","unit_text":"%"}]');
INSERT INTO public.records VALUES ('fhir-snoozed', '008c29692428fcc04d6f25c3', 'Observation/fhir-snoozed-4-3', '["Result",{"patient":"fhir-snoozed","time":"2020-03-01T16:00:00+00:00","code":[["http://loinc.org","770-8"]],"value":92.0,"unit":"%","id":"Observation/fhir-snoozed-4-3","unit_text":"%"}]');
INSERT INTO public.records VALUES ('fhir-snoozed', 'e0938c49e457b782ad97b81f', 'Patient/fhir-snoozed', '["Patient",{"id":"fhir-snoozed","birth_date":"1950-01-15","sex":"male"}]');
INSERT INTO public.records VALUES ('fhir-snoozed', '5fec82024edb78eb8ab87c29', 'Encounter/fhir-snoozed-stay', '["Stay",{"id":"fhir-snoozed-stay","patient":"fhir-snoozed","start":"2020-02-28T20:00:00+00:00"}]');
INSERT INTO public.records VALUES ('fhir-snoozed', '2e1918048e9b26f7bc52efb8', 'Condition/fhir-snoozed-covid', '["Result",{"patient":"fhir-snoozed","time":"2020-02-28T20:00:00+00:00","code":[["http://hl7.org/fhir/sid/icd-10","U07.1"]],"value":"yes","id":"Condition/fhir-snoozed-covid"}]');
INSERT INTO public.records VALUES ('fhir-planned-end', '28fc67fc9d321e12fd9858c7', 'Observation/fhir-planned-end-4-0', '["Result",{"patient":"fhir-planned-end","time":"2020-03-01T16:00:00+00:00","code":[["http://loinc.org","2532-0"]],"value":800.0,"unit":"U/L","id":"Observation/fhir-planned-end-4-0","unit_text":"U/L"}]');
INSERT INTO public.records VALUES ('fhir-planned-end', '5900fd597fab379a37f5a870', 'Observation/fhir-planned-end-4-1', '["Result",{"patient":"fhir-planned-end","time":"2020-03-01T16:00:00+00:00","code":[["http://loinc.org","1988-5"]],"value":200.0,"unit":"mg/L","id":"Observation/fhir-planned-end-4-1","unit_text":"mg/L"}]');
INSERT INTO public.records VALUES ('fhir-planned-end', 'df2fd057a39821a1f6e51bd4', 'Observation/fhir-planned-end-4-2', '["Result",{"patient":"fhir-planned-end","time":"2020-03-01T16:00:00+00:00","code":[["http://loinc.org","736-9"]],"value":3.0,"unit":"%","id":"Observation/fhir-planned-end-4-2","unit_text":"%"}]');
INSERT INTO public.records VALUES ('fhir-planned-end', 'dc68efec92ce2ab76d36f1b8', 'Observation/fhir-planned-end-4-3', '["Result",{"patient":"fhir-planned-end","time":"2020-03-01T16:00:00+00:00","code":[["http://loinc.org","770-8"]],"value":92.0,"unit":"%","id":"Observation/fhir-planned-end-4-3","unit_text":"%"}]');
INSERT INTO public.records VALUES ('fhir-planned-end', 'df24d91498382557f586abac', 'Patient/fhir-planned-end', '["Patient",{"id":"fhir-planned-end","birth_date":"1950-01-15","sex":"male"}]');
INSERT INTO public.records VALUES ('fhir-planned-end', '49062694d38d8f35ad49618c', 'Encounter/fhir-planned-end-stay', '["Stay",{"id":"fhir-planned-end-stay","patient":"fhir-planned-end","start":"2020-02-28T20:00:00+00:00","end":"2020-03-03T20:00:00+00:00"}]');
INSERT INTO public.records VALUES ('fhir-undelivered', '2e39b2147399eed7063af73b', 'Observation/fhir-undelivered-1-0', '["Result",{"patient":"fhir-undelivered","time":"2020-03-01T19:00:00+00:00","code":[["http://loinc.org","2532-0"]],"value":800.0,"unit":"U/L","id":"Observation/fhir-undelivered-1-0","unit_text":"U/L"}]');
INSERT INTO public.records VALUES ('fhir-undelivered', '929144669f52d698cdb6d2be', 'Observation/fhir-undelivered-1-1', '["Result",{"patient":"fhir-undelivered","time":"2020-03-01T19:00:00+00:00","code":[["http://loinc.org","1988-5"]],"value":200.0,"unit":"mg/L","id":"Observation/fhir-undelivered-1-1","unit_text":"mg/L"}]');
INSERT INTO public.records VALUES ('fhir-undelivered', '74ad540a9a373b67ee9866fb', 'Observation/fhir-undelivered-1-2', '["Result",{"patient":"fhir-undelivered","time":"2020-03-01T19:00:00+00:00","code":[["http://loinc.org","736-9"]],"value":3.0,"unit":"%","id":"Observation/fhir-undelivered-1-2","unit_text":"%"}]');
INSERT INTO public.records VALUES ('fhir-undelivered', '274a84b7895e2a9996150bf1', 'Observation/fhir-undelivered-1-3', '["Result",{"patient":"fhir-undelivered","time":"2020-03-01T19:00:00+00:00","code":[["http://loinc.org","770-8"]],"value":92.0,"unit":"%","id":"Observation/fhir-undelivered-1-3","unit_text":"%"}]');
INSERT INTO public.records VALUES ('fhir-undelivered', '916a513ed1f384a5773730ab', 'Patient/fhir-undelivered', '["Patient",{"id":"fhir-undelivered","birth_date":"1950-01-15","sex":"male"}]');
INSERT INTO public.records VALUES ('fhir-undelivered', 'f9ae771b9ed6046ca1838edf', 'Encounter/fhir-undelivered-stay', '["Stay",{"id":"fhir-undelivered-stay","patient":"fhir-undelivered","start":"2020-02-28T20:00:00+00:00"}]');
INSERT INTO public.records VALUES ('fhir-undelivered', 'd7fd8389b5a79deccdc0c1ad', 'Condition/fhir-undelivered-covid', '["Result",{"patient":"fhir-undelivered","time":"2020-02-28T20:00:00+00:00","code":[["http://hl7.org/fhir/sid/icd-10","U07.1"]],"value":"yes","id":"Condition/fhir-undelivered-covid"}]');
SELECT pg_catalog.setval('public.arrivals_position_seq', 7, true);
SELECT pg_catalog.setval('public.audit_position_seq', 2, true);
SELECT pg_catalog.setval('public.outbox_position_seq', 8, true);
ALTER TABLE ONLY public.alembic_version
    ADD CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY public.alerts
    ADD CONSTRAINT alerts_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.arrivals
    ADD CONSTRAINT arrivals_pkey PRIMARY KEY ("position");
ALTER TABLE ONLY public.assessments
    ADD CONSTRAINT assessments_pkey PRIMARY KEY (id, revision);
ALTER TABLE ONLY public.audit
    ADD CONSTRAINT audit_pkey PRIMARY KEY ("position");
ALTER TABLE ONLY public.drift
    ADD CONSTRAINT drift_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.marks
    ADD CONSTRAINT marks_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.outbox
    ADD CONSTRAINT outbox_pkey PRIMARY KEY ("position");
ALTER TABLE ONLY public.patients
    ADD CONSTRAINT patients_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.records
    ADD CONSTRAINT records_pkey PRIMARY KEY (patient, digest);
ALTER TABLE ONLY public.spent_tokens
    ADD CONSTRAINT spent_tokens_pkey PRIMARY KEY (digest);
CREATE UNIQUE INDEX ix_alerts_patient ON public.alerts USING btree (patient, number);
CREATE INDEX ix_alerts_state ON public.alerts USING btree (state);
CREATE INDEX ix_assessments_patient ON public.assessments USING btree (patient, superseded);
CREATE INDEX ix_audit_card ON public.audit USING btree (card);
CREATE INDEX ix_audit_patient ON public.audit USING btree (patient);
CREATE INDEX ix_outbox_subject ON public.outbox USING btree (sink, subject, "position");
CREATE INDEX ix_patients_admission_time ON public.patients USING btree (admission_time);
CREATE INDEX ix_patients_merged_into ON public.patients USING btree (merged_into);
CREATE INDEX ix_patients_review_at ON public.patients USING btree (review_at);
CREATE INDEX ix_records_name ON public.records USING btree (name);
CREATE INDEX ix_spent_tokens_expires ON public.spent_tokens USING btree (expires);
