FROM python:3.12-slim

COPY . /src
RUN pip install --no-cache-dir "/src[graph-api]" && rm -r /src && useradd --create-home memorist

USER memorist
# A volume that is mounted here gets this owner.
RUN mkdir -p -m 700 /home/memorist/.local/share/memorist
EXPOSE 8000
ENTRYPOINT ["memorist"]
CMD ["serve", "--graph-api", "--host", "0.0.0.0", "--port", "8000"]
