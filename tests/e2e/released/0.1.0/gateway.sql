-- A store that Ultari 0.1.0 wrote. Never edit it. Its keys are made up.
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE attachments (  sandbox TEXT NOT NULL REFERENCES sandboxes (id) ON DELETE CASCADE,  provider TEXT NOT NULL REFERENCES providers (name) ON DELETE CASCADE,  seed BLOB NOT NULL,  UNIQUE (sandbox, provider));
INSERT INTO "attachments" VALUES('397b1547-2feb-4f59-84a2-4ce925bda43c','acme',X'3406176545375D7F4D0878EE57E92A015A53F9C70A10B2F98460C63155C00257');
CREATE TABLE chunk_history (  sandbox TEXT NOT NULL REFERENCES sandboxes (id) ON DELETE CASCADE,  time_ms INTEGER NOT NULL,  event TEXT NOT NULL,  chunk TEXT NOT NULL,  rule_name TEXT NOT NULL,  detail TEXT NOT NULL);
INSERT INTO "chunk_history" VALUES('397b1547-2feb-4f59-84a2-4ce925bda43c',1798899534544,'created','b20cbccd-9ed1-4839-8db9-cd579024412b','allow_approved_example_com_443','/usr/bin/curl to approved.example.com:443');
INSERT INTO "chunk_history" VALUES('397b1547-2feb-4f59-84a2-4ce925bda43c',1798899534614,'created','3d18fbb8-285b-4296-99db-1f36d11191dc','allow_pending_example_com_443','/usr/bin/curl to pending.example.com:443');
INSERT INTO "chunk_history" VALUES('397b1547-2feb-4f59-84a2-4ce925bda43c',1798899534667,'approved','b20cbccd-9ed1-4839-8db9-cd579024412b','allow_approved_example_com_443','/usr/bin/curl to approved.example.com:443; by user');
CREATE TABLE chunks (  serial INTEGER PRIMARY KEY AUTOINCREMENT,  id TEXT NOT NULL UNIQUE,  sandbox TEXT NOT NULL REFERENCES sandboxes (id) ON DELETE CASCADE,  key TEXT NOT NULL,  site TEXT NOT NULL,  stage INTEGER NOT NULL,  binary TEXT NOT NULL,  status INTEGER,  deciding INTEGER,  stale INTEGER NOT NULL DEFAULT 0,  expired INTEGER NOT NULL DEFAULT 0,  hits INTEGER,  created_ms INTEGER NOT NULL,  seen_ms INTEGER,  decided_ms INTEGER,  decided_by TEXT,  policy_version INTEGER,  expires_at INTEGER,  judged TEXT,  reason TEXT,  rule TEXT NOT NULL,  facts TEXT NOT NULL,  review TEXT);
INSERT INTO "chunks" VALUES(1,'b20cbccd-9ed1-4839-8db9-cd579024412b','397b1547-2feb-4f59-84a2-4ce925bda43c','2460df8d3efdbbbe91eb12de026b520bbba0a1e642a4a014485a078a0877f27a','example.com',0,'/usr/bin/curl',2,0,0,0,1,1798899534543,1798899534543,1798899534666,'user',2,0,'',NULL,'{"name":"allow_approved_example_com_443","public_only":true,"endpoints":[{"host":"approved.example.com","port":443}],"binaries":[{"path":"/usr/bin/curl"}]}','{"stage":0,"host":"approved.example.com","port":443,"method":"","path":"","rpc_method":"","tool":"","revision":0,"sha256":null,"address":null,"rule_name":"allow_approved_example_com_443","summary":"/usr/bin/curl to approved.example.com:443","rationale":"No rule allows this connection."}','{"findings":[],"notes":[],"security_notes":"","validation_result":"prover: no new findings","application_error":"","current_effective_policy_hash":"9f0997a0a4278dd85e4ddc3f2a3d0d2c7f69cb7756943c3ad2ef1bc1db9c042d","candidate_effective_policy_hash":"728289b5a0ee78867c7d1ed066ab14dbed5c1fccb06d589f31cb7a850f538462","review_token":"933f6669a901bbf9bd688ac39321d1c4f0d9e8c31248b0a2fec588a0c04c1f94","changed":false}');
INSERT INTO "chunks" VALUES(2,'3d18fbb8-285b-4296-99db-1f36d11191dc','397b1547-2feb-4f59-84a2-4ce925bda43c','775cba38adcf5b5ccf057f92ec0e6e03bb3d4ea8e6deb1f00b7786f4023f3831','example.com',0,'/usr/bin/curl',1,0,1,0,1,1798899534612,1798899534612,0,'',0,0,'','','{"name":"allow_pending_example_com_443","public_only":true,"endpoints":[{"host":"pending.example.com","port":443}],"binaries":[{"path":"/usr/bin/curl"}]}','{"stage":0,"host":"pending.example.com","port":443,"method":"","path":"","rpc_method":"","tool":"","revision":0,"sha256":null,"address":null,"rule_name":"allow_pending_example_com_443","summary":"/usr/bin/curl to pending.example.com:443","rationale":"No rule allows this connection."}','{"findings":[],"notes":[],"security_notes":"","validation_result":"prover: no new findings","application_error":"a global policy is in force, so nothing can be approved; lift it with ''ultari policy delete --global''","current_effective_policy_hash":"2484d20733124c1dfba44c530c94b3906dc4bb15956bf1215ce93b1d00bcf9a7","candidate_effective_policy_hash":"5a10ad72fe20545175b9b9bbc49b1f1ac6a975e51da2a8cdcb0f4b08cc2e754d","review_token":"b86388b382da392b3bd018b3271b2e7a354ec6625dfa9b1658c0db6b5f7c7ba0","changed":false}');
CREATE TABLE credentials (  provider TEXT NOT NULL REFERENCES providers (name) ON DELETE CASCADE,  key TEXT NOT NULL,  sealed BLOB NOT NULL,  expires_ms INTEGER NOT NULL,  PRIMARY KEY (provider, key)) WITHOUT ROWID;
INSERT INTO "credentials" VALUES('acme','KEY',X'3F7BE10DD37D11BA60D98B985BA17F7A219112E492DDB5D72EC736FE61A0FD41D07909F08A2F7F96ECD00E10BD924D2524D01E6CD858F3389B705C297D5FC14B594537985DD41AD78A2B4E',0);
INSERT INTO "credentials" VALUES('minted','TOKEN',X'3F7BE10DD37D11BA24CB4792C3500F02711B05EC0BD5B197781CBC4A1196B1A578198F5177CC4BC78C702B9F59405D1D957679AF',1700000300000);
CREATE TABLE global_loads (  sandbox TEXT PRIMARY KEY REFERENCES sandboxes (id) ON DELETE CASCADE,  version INTEGER NOT NULL,  error TEXT NOT NULL);
CREATE TABLE hooks (  name TEXT PRIMARY KEY,  hash TEXT NOT NULL,  added_ms INTEGER NOT NULL,  source TEXT NOT NULL);
INSERT INTO "hooks" VALUES('never','f64d813b419c9608a3c40ff3b4fc4c7529efffd4b5e9a277b24de6f1e375c359',1798899534182,'return { on_proposal = function() return "pending" end }
');
CREATE TABLE profiles (  id TEXT NOT NULL,  global INTEGER NOT NULL,  version INTEGER NOT NULL,  file TEXT NOT NULL,  text TEXT NOT NULL,  PRIMARY KEY (id, global));
INSERT INTO "profiles" VALUES('acme',0,1,'@FOLDER@/acme.json','{"id": "acme", "display_name": "Acme", "credentials": [{"name": "key", "env_vars": ["KEY"]}], "endpoints": [{"host": "api.example.com", "port": 443, "protocol": "rest", "access": "full"}], "binaries": ["/usr/bin/curl", "/usr/bin/python3.11"]}');
INSERT INTO "profiles" VALUES('minted',1,1,'@FOLDER@/policy-1.yaml','{
 "id": "minted",
 "display_name": "Acme",
 "credentials": [
  {
   "name": "token",
   "env_vars": [
    "TOKEN"
   ],
   "required": true,
   "refresh": {
    "strategy": "oauth2_refresh_token",
    "token_url": "https://login.example.com/token"
   }
  }
 ],
 "endpoints": [
  {
   "host": "api.example.com",
   "port": 443,
   "protocol": "rest",
   "access": "full"
  }
 ],
 "binaries": [
  "/usr/bin/curl",
  "/usr/bin/python3.11"
 ]
}');
CREATE TABLE providers (  name TEXT PRIMARY KEY,  type TEXT NOT NULL,  global_profile INTEGER NOT NULL,  config TEXT NOT NULL,  labels TEXT NOT NULL,  created_ms INTEGER NOT NULL,  resource_version INTEGER NOT NULL);
INSERT INTO "providers" VALUES('acme','acme',0,'{}','{}',1798899533905,1);
INSERT INTO "providers" VALUES('minted','minted',0,'{}','{}',1798899533983,1);
CREATE TABLE refreshes (  provider TEXT NOT NULL REFERENCES providers (name) ON DELETE CASCADE,  key TEXT NOT NULL,  strategy TEXT NOT NULL,  sealed BLOB NOT NULL,  next_ms INTEGER NOT NULL,  last_ms INTEGER NOT NULL DEFAULT 0,  recovery TEXT NOT NULL DEFAULT '',  code TEXT NOT NULL DEFAULT '',  error TEXT NOT NULL DEFAULT '',  PRIMARY KEY (provider, key)) WITHOUT ROWID;
INSERT INTO "refreshes" VALUES('minted','TOKEN','oauth2_refresh_token',X'3F7BE10DD37D11BAED261A788EB728B9D60F723E339A0011DE6E59C4D3EA8C6549586351FF7991CF9496860C036A634CBC3F55C6F9D8CE0ED726B2BFDDEED054FBD3CBB3B23FBE8CCAB894EF43D108A237594EC2C865681F',1700000000000,1798899534142,'','','');
CREATE TABLE revisions (  sandbox TEXT REFERENCES sandboxes (id) ON DELETE CASCADE,  version INTEGER NOT NULL,  hash TEXT NOT NULL,  status TEXT NOT NULL,  error TEXT NOT NULL,  created_ms INTEGER NOT NULL,  adds_paths INTEGER NOT NULL,  policy TEXT NOT NULL,  UNIQUE (sandbox, version));
INSERT INTO "revisions" VALUES('397b1547-2feb-4f59-84a2-4ce925bda43c',1,'a0b07dca47a431fba3186a3ac6288f4eb172c6e25ba99200bcab0aa037912440','Superseded','',1798899534223,0,'version: 1
network_policies:
  test:
    name: test
    endpoints:
    - host: own.example.com
      port: 443
      protocol: rest
      enforcement: enforce
      access: read-only
    binaries:
    - path: /usr/bin/curl
');
INSERT INTO "revisions" VALUES('397b1547-2feb-4f59-84a2-4ce925bda43c',2,'1fe07b04280d5be8db28947a589acacad2f94403509946c77ad8fb75cdf5310f','Loaded','',1798899534666,0,'version: 1
network_policies:
  test:
    name: test
    endpoints:
    - host: own.example.com
      port: 443
      protocol: rest
      enforcement: enforce
      access: read-only
    binaries:
    - path: /usr/bin/curl
  allow_approved_example_com_443:
    name: allow_approved_example_com_443
    public_only: true
    endpoints:
    - host: approved.example.com
      port: 443
    binaries:
    - path: /usr/bin/curl
');
INSERT INTO "revisions" VALUES('6ccd4a87-9a7d-4db9-95cb-0e72dced53e2',1,'2430f1a2ad2982d0067885488a4c89e21ad1d7c83b115ba8f1b20acc88dfaea8','Loaded','',1798899535514,0,'version: 1
');
INSERT INTO "revisions" VALUES('efcdefc5-0bf6-4ead-9da3-831f4321078d',1,'2430f1a2ad2982d0067885488a4c89e21ad1d7c83b115ba8f1b20acc88dfaea8','Loaded','',1798899535811,0,'version: 1
');
INSERT INTO "revisions" VALUES('051375f7-d242-42ad-b50c-cdcb5b265a0e',1,'2430f1a2ad2982d0067885488a4c89e21ad1d7c83b115ba8f1b20acc88dfaea8','Loaded','',1798899535953,0,'version: 1
');
INSERT INTO "revisions" VALUES(NULL,1,'2484d20733124c1dfba44c530c94b3906dc4bb15956bf1215ce93b1d00bcf9a7','Superseded','',1798899536067,0,'version: 1
network_policies:
  test:
    name: test
    endpoints:
    - host: site.example.com
      port: 443
    binaries:
    - path: /usr/bin/curl
');
CREATE TABLE sandboxes (  id TEXT PRIMARY KEY,  name TEXT NOT NULL UNIQUE,  created_ms INTEGER NOT NULL,  resource_version INTEGER NOT NULL DEFAULT 1,  labels TEXT NOT NULL,  spec TEXT NOT NULL,  generation INTEGER NOT NULL DEFAULT 1,  token TEXT NOT NULL,  phase INTEGER NOT NULL,  reason TEXT,  message TEXT,  exit_code INTEGER NOT NULL DEFAULT -1,  restarts INTEGER NOT NULL DEFAULT 0,  past_run_ms INTEGER);
INSERT INTO "sandboxes" VALUES('397b1547-2feb-4f59-84a2-4ce925bda43c','demo',1798899534223,4,'{"team":"ml"}','{"driver":"bwrap","image":null,"image_id":null,"command":[],"env":["COLOUR=teal"],"workdir":null,"policy_file":"@FOLDER@/policy-2.yaml","preset_files":[],"home_files":[],"host_env":["HOME=@FOLDER@/home","PATH=/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin","LANG=C.UTF-8"],"toolchains":false,"restart_policy":"never","cpu_millis":0,"memory_bytes":0,"tty":true,"no_keep":false,"transient":false,"reviewed":false}',1,'f0f6db15-b40a-4c23-9d58-3dfff669a348',5,NULL,NULL,-1,0,NULL);
INSERT INTO "sandboxes" VALUES('6ccd4a87-9a7d-4db9-95cb-0e72dced53e2','imaged',1798899535514,4,'{}','{"driver":"bwrap","image":"app:1","image_id":"sha256:5f41a21a433e57232296dbc2f3243c7ed37ee6c060f09a544fdb1bb8b855b86d","command":[],"env":[],"workdir":null,"policy_file":null,"preset_files":[],"home_files":[],"host_env":["HOME=@FOLDER@/home","PATH=/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin","LANG=C.UTF-8"],"toolchains":false,"restart_policy":"never","cpu_millis":0,"memory_bytes":0,"tty":true,"no_keep":false,"transient":false,"reviewed":false}',1,'584b4f62-91a6-46b9-b799-5a897b7bb9a6',5,NULL,NULL,-1,0,NULL);
INSERT INTO "sandboxes" VALUES('efcdefc5-0bf6-4ead-9da3-831f4321078d','past',1798899535811,3,'{}','{"driver":"bwrap","image":null,"image_id":null,"command":[],"env":[],"workdir":"@FOLDER@/work","policy_file":"@FOLDER@/work/.ultari/policy.yaml","preset_files":[],"home_files":[],"host_env":["HOME=@FOLDER@/home","PATH=/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin","LANG=C.UTF-8"],"toolchains":true,"restart_policy":"never","cpu_millis":0,"memory_bytes":0,"tty":false,"no_keep":false,"transient":true,"reviewed":false}',1,'25daf915-d6ea-4e45-9641-a11a7269db12',6,'MainProcessCompleted','',0,0,1798899535934);
INSERT INTO "sandboxes" VALUES('051375f7-d242-42ad-b50c-cdcb5b265a0e','held',1798899535953,3,'{}','{"driver":"bwrap","image":null,"image_id":null,"command":[],"env":[],"workdir":"@FOLDER@/work","policy_file":"@FOLDER@/work/.ultari/policy.yaml","preset_files":[],"home_files":[],"host_env":["HOME=@FOLDER@/home","PATH=/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin","LANG=C.UTF-8"],"toolchains":true,"restart_policy":"never","cpu_millis":0,"memory_bytes":0,"tty":false,"no_keep":false,"transient":true,"reviewed":true}',1,'a6b7778b-d477-4eb9-8b16-43aae9e966de',6,'MainProcessCompleted','',0,0,1798899536032);
CREATE TABLE script_results (key BLOB PRIMARY KEY, result TEXT NOT NULL);
CREATE TABLE settings (  sandbox TEXT REFERENCES sandboxes (id) ON DELETE CASCADE,  key TEXT NOT NULL,  value TEXT NOT NULL,  UNIQUE (sandbox, key));
INSERT INTO "settings" VALUES(NULL,'hold_denials_seconds','7');
INSERT INTO "settings" VALUES('397b1547-2feb-4f59-84a2-4ce925bda43c','agent_policy_proposals_enabled','true');
CREATE INDEX past_runs ON sandboxes (past_run_ms) WHERE past_run_ms IS NOT NULL;
CREATE INDEX revisions_by_status ON revisions (sandbox, status);
CREATE INDEX chunks_by_key ON chunks (sandbox, key);
CREATE INDEX chunks_by_status ON chunks (status, sandbox);
CREATE INDEX chunks_deciding ON chunks (sandbox) WHERE deciding;
CREATE INDEX chunks_stale ON chunks (serial) WHERE stale;
CREATE INDEX chunks_expiring ON chunks (expires_at) WHERE expires_at > 0 AND NOT expired;
CREATE INDEX history_by_sandbox ON chunk_history (sandbox);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('chunks',2);
COMMIT;
PRAGMA journal_mode = WAL;
